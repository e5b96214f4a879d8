library_sources += files(
  'entry.cpp',
  'hdf5.cpp',
  'input_file.cpp',
  'output_file.cpp',
)
