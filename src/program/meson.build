units += {
  'program': files(
    'builder.cpp',
    'costs.cpp',
    'edges.cpp',
    'feeds.cpp',
    'instruction.cpp',
    'parameter_layout.cpp',
    'printing.cpp',
    'step_setting.cpp',
    'sums.cpp',
    'view.cpp',
  ),
}
