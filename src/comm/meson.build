units += {
  'comm': files(
    'communicator.cpp',
    'context.cpp',
    'gpus.cpp',
    'mpi_transport.cpp',
    'node.cpp',
    'reduction_tree.cpp',
    'stall_detector.cpp',
    'thread_transport.cpp',
  ),
}
