units += {
  'scores': files(
    'evaluator.cpp',
    'scoring.cpp',
    'tally.cpp',
  ),
}
