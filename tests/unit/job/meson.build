unit_sources += files(
  'job_test.cpp',
)
