units += {
  'store': files(
    'checkpoint.cpp',
    'preparation.cpp',
    'run_folder.cpp',
    'stored_file.cpp',
    'trace.cpp',
    'weights.cpp',
  ),
}
