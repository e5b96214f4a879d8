library_sources += files(
  'batch_norm.cpp',
  'conv.cpp',
  'dense.cpp',
  'dropout.cpp',
  'layer_norm.cpp',
  'losses.cpp',
  'parameter.cpp',
  'pool.cpp',
)
