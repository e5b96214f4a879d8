unit_sources += files(
  'hops_test.cpp',
  'partition_test.cpp',
)
