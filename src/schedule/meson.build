units += {
  'schedule': files(
    'buffers.cpp',
    'edges.cpp',
    'message_rounds.cpp',
    'parameters.cpp',
    'replica_sums.cpp',
    'step_schedule.cpp',
  ),
}
