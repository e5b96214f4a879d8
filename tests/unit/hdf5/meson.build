unit_sources += files(
  'entry_test.cpp',
)
