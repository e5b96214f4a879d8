units += {
  'runtime': files(
    'engine.cpp',
    'network.cpp',
    'ownership.cpp',
    'parameters.cpp',
    'program_memory.cpp',
    'runner.cpp',
    'step_queue.cpp',
  ),
}
