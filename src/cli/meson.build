program_sources = files(
  'arguments.cpp',
  'bench.cpp',
  'diff.cpp',
  'inspect.cpp',
  'main.cpp',
  'plan.cpp',
  'predict.cpp',
  'train.cpp',
  'verify.cpp',
)
