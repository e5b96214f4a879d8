unit_sources += files(
  'diff_test.cpp',
)
