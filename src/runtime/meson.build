units += {
  'runtime': files(
    'advice.cpp',
    'clipping.cpp',
    'engine.cpp',
    'network.cpp',
    'ownership.cpp',
    'plan.cpp',
    'price.cpp',
    'runner.cpp',
    'schedule_file.cpp',
    'scheduler.cpp',
  ),
}
