subdir('cuda')

units += {
  'backend': files(
    'backend.cpp',
    'host_memory.cpp',
    'matrix_floats.cpp',
    'reference/dense.cpp',
    'reference/elementwise.cpp',
    'reference/formulas.cpp',
    'reference/images.cpp',
    'reference/rounded_attention.cpp',
    'reference/rounded_product.cpp',
    'task.cpp',
    'tensor.cpp',
  ),
}
units += {
  'openmp': files(
    'openmp/attention.cpp',
    'openmp/conv.cpp',
    'openmp/conv_weights.cpp',
    'openmp/dense_backward.cpp',
    'openmp/dense_forward.cpp',
    'openmp/openmp_backend.cpp',
    'openmp/pixel_product.cpp',
    'openmp/pool_and_norm.cpp',
    'openmp/rounded_attention.cpp',
    'openmp/rounded_product.cpp',
    'openmp/strided.cpp',
    'openmp/wide_product.cpp',
  ),
}
# Highway includes this file again for each SIMD target.
units += {'kernels': files('openmp/kernels.cpp')}
