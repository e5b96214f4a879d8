units += {
  'hdf5': files(
    'entry.cpp',
    'filters.cpp',
    'hdf5.cpp',
    'input_file.cpp',
    'output_file.cpp',
    'storage.cpp',
    'stored_tensor.cpp',
  ),
}
