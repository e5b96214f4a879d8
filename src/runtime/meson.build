units += {
  'runtime': files(
    'engine.cpp',
    'network.cpp',
    'ownership.cpp',
    'parameters.cpp',
    'program_memory.cpp',
    'runner.cpp',
    'snapshot.cpp',
    'step_queue.cpp',
  ),
}
