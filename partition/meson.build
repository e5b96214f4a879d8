partition_sources = files(
  'hops.cpp',
  'image_placement.cpp',
  'layout.cpp',
  'placement.cpp',
  'split.cpp',
  'transfers.cpp',
  'tree.cpp',
  'ghost_windows.cpp',
)
