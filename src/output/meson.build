units += {
  'output': files(
    'finite_state.cpp',
    'metrics.cpp',
    'progress.cpp',
    'run_output.cpp',
    'save_reserve.cpp',
  ),
}
