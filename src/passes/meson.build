units += {
  'passes': files(
    'assign_buffers.cpp',
    'drop_copies.cpp',
    'drop_unread.cpp',
    'fuse.cpp',
    'hoist_loads.cpp',
    'overlap_messages.cpp',
    'recompute.cpp',
    'route_exchanges.cpp',
    'widen_operands.cpp',
  ),
}
