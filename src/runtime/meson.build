library_sources += files(
  'advice.cpp',
  'engine.cpp',
  'network.cpp',
  'ownership.cpp',
  'plan.cpp',
  'schedule.cpp',
  'step.cpp',
)
