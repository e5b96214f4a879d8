test_units += {
  'data': files(
    'augment_test.cpp',
    'examples_test.cpp',
    'frame_test.cpp',
    'hdf5_data_test.cpp',
    'readers_test.cpp',
    'sparse_test.cpp',
    'table_names_test.cpp',
    'table_rows_test.cpp',
    'table_test.cpp',
    'tokens_test.cpp',
  ),
}
