unit_sources += files(
  'arguments_test.cpp',
)
