unit_sources += files(
  'digest_test.cpp',
  'text_file_test.cpp',
  'text_test.cpp',
)
