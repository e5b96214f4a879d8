unit_sources += files(
  'entry_test.cpp',
  'storage_test.cpp',
)
