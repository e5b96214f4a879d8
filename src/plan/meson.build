units += {
  'plan': files(
    'advice.cpp',
    'best_layout.cpp',
    'cluster.cpp',
    'plan.cpp',
    'price.cpp',
    'simulation.cpp',
    'timeline.cpp',
  ),
}
