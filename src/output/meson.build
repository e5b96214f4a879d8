units += {
  'output': files(
    'metrics.cpp',
    'progress.cpp',
    'run_output.cpp',
    'save_reserve.cpp',
  ),
}
