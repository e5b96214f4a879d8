units += {
  'plan': files(
    'advice.cpp',
    'best_layout.cpp',
    'plan.cpp',
    'price.cpp',
  ),
}
