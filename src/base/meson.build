library_sources += files(
  'text.cpp',
  'text_file.cpp',
  'version.cpp',
)
