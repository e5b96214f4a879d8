unit_sources += files(
  'progress_test.cpp',
  'schedule_test.cpp',
  'stopping_test.cpp',
)
