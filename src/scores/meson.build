units += {
  'scores': files(
    'evaluator.cpp',
    'example_batches.cpp',
    'scoring.cpp',
    'tally.cpp',
  ),
}
