library_sources += files(
  'calls.cpp',
  'collectives.cpp',
)
