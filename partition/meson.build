units += {
  'partition': files(
    'butterfly.cpp',
    'edge.cpp',
    'ghost_windows.cpp',
    'grid.cpp',
    'grid_choice.cpp',
    'image_placement.cpp',
    'layout.cpp',
    'microbatches.cpp',
    'pairings.cpp',
    'placement.cpp',
    'split.cpp',
    'stages.cpp',
    'transfers.cpp',
    'tree.cpp',
  ),
}
