library_sources += files(
  'array_sums.cpp',
  'communicator.cpp',
  'context.cpp',
  'exchange.cpp',
  'gpus.cpp',
  'redistribution.cpp',
  'reduction_tree.cpp',
  'sentry.cpp',
)
