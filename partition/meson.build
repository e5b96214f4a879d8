partition_sources = files(
  'layout.cpp',
  'placement.cpp',
  'split.cpp',
  'transfers.cpp',
  'tree.cpp',
  'windows.cpp',
)
