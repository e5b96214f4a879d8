units += {
  'runtime': files(
    'advice.cpp',
    'best_layout.cpp',
    'clipping.cpp',
    'engine.cpp',
    'feed.cpp',
    'gradients.cpp',
    'network.cpp',
    'ownership.cpp',
    'pass.cpp',
    'pipeline.cpp',
    'plan.cpp',
    'price.cpp',
    'runner.cpp',
    'scheduler.cpp',
    'step_queue.cpp',
  ),
}
