library_sources += files(
  'buffers.cpp',
  'edges.cpp',
  'parameters.cpp',
  'step_schedule.cpp',
)
