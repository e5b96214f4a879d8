units += {
  'schedule': files(
    'buffers.cpp',
    'edges.cpp',
    'message_rounds.cpp',
    'parameters.cpp',
    'shards.cpp',
    'step_schedule.cpp',
  ),
}
