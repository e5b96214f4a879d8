library_sources += files(
  'diff.cpp',
  'tensors.cpp',
  'tolerance.cpp',
  'verify.cpp',
)
