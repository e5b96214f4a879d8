unit_sources += files(
  'machine_test.cpp',
)
