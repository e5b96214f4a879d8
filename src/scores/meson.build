units += {
  'scores': files(
    'evaluator.cpp',
    'example_batches.cpp',
    'objective.cpp',
    'scoring.cpp',
    'tally.cpp',
  ),
}
