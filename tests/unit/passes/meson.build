test_units += {
  'passes': files(
    'assign_buffers_test.cpp',
    'chain_tasks_test.cpp',
    'drop_copies_test.cpp',
    'drop_padding_test.cpp',
    'drop_unread_test.cpp',
    'embed_bands_test.cpp',
    'fuse_test.cpp',
    'hoist_loads_test.cpp',
    'overlap_messages_test.cpp',
    'recompute_test.cpp',
    'route_exchanges_test.cpp',
    'widen_operands_test.cpp',
  ),
}
