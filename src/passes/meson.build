units += {
  'passes': files(
    'assign_buffers.cpp',
    'chain_tasks.cpp',
    'drop_copies.cpp',
    'drop_padding.cpp',
    'drop_unread.cpp',
    'embed_bands.cpp',
    'fuse.cpp',
    'hoist_loads.cpp',
    'overlap_messages.cpp',
    'recompute.cpp',
    'route_exchanges.cpp',
    'widen_operands.cpp',
  ),
}
