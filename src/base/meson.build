library_sources += files(
  'file_format.cpp',
  'text.cpp',
  'text_file.cpp',
  'version.cpp',
)
