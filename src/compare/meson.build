units += {
  'compare': files(
    'any_files.cpp',
    'bisect.cpp',
    'diff.cpp',
    'replay.cpp',
    'state_search.cpp',
    'stored_run.cpp',
    'tensor_files.cpp',
    'tensors.cpp',
    'tolerance.cpp',
    'verify.cpp',
  ),
}
