subdir('cuda')

library_sources += files(
  'backend.cpp',
  'host_memory.cpp',
  'matrix_floats.cpp',
  'openmp/conv.cpp',
  'openmp/conv_weights.cpp',
  'openmp/dense_backward.cpp',
  'openmp/dense_forward.cpp',
  'openmp/kernels.cpp',
  'openmp/openmp_backend.cpp',
  'openmp/pool_and_norm.cpp',
  'openmp/strided.cpp',
  'reference/dense.cpp',
  'reference/elementwise.cpp',
  'reference/formulas.cpp',
  'reference/images.cpp',
  'tensor.cpp',
)
