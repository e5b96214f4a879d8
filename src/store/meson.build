units += {
  'store': files(
    'checkpoint.cpp',
    'frozen.cpp',
    'layer_values.cpp',
    'output_guard.cpp',
    'preparation.cpp',
    'run_folder.cpp',
    'schedule_file.cpp',
    'scores.cpp',
    'stored_file.cpp',
    'stored_model.cpp',
    'stored_paths.cpp',
    'trace.cpp',
    'weights.cpp',
  ),
}
