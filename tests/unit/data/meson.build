unit_sources += files(
  'readers_test.cpp',
)
