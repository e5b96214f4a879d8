library_sources += files(
  'machine.cpp',
)
