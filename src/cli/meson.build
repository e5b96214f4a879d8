# The unit tests link this one too.
argument_sources = files('arguments.cpp')
program_sources = files(
  'bench.cpp',
  'diff.cpp',
  'generate.cpp',
  'inspect.cpp',
  'main.cpp',
  'plan.cpp',
  'predict.cpp',
  'scores.cpp',
  'train.cpp',
  'verify.cpp',
)
