units += {
  'store': files(
    'checkpoint.cpp',
    'layer_values.cpp',
    'preparation.cpp',
    'run_folder.cpp',
    'scores.cpp',
    'stored_file.cpp',
    'trace.cpp',
    'weights.cpp',
  ),
}
