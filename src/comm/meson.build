units += {
  'comm': files(
    'carrier_choice.cpp',
    'communicator.cpp',
    'context.cpp',
    'gpus.cpp',
    'mpi_carrier.cpp',
    'mpi_transport.cpp',
    'node.cpp',
    'reduction_tree.cpp',
    'stall_detector.cpp',
    'thread_transport.cpp',
  ),
}
