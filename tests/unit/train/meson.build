unit_sources += files(
  'schedule_test.cpp',
)
