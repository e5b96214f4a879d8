partition_sources = files(
  'costs.cpp',
  'layout.cpp',
  'placement.cpp',
  'split.cpp',
  'transfers.cpp',
  'tree.cpp',
  'windows.cpp',
)
