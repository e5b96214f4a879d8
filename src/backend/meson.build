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
    'openmp/blocking.cpp',
    'openmp/conv.cpp',
    'openmp/conv_weights.cpp',
    'openmp/dense_backward.cpp',
    'openmp/dense_forward.cpp',
    'openmp/dense_sparse.cpp',
    'openmp/dense_weights.cpp',
    'openmp/depthwise_weights.cpp',
    'openmp/followers.cpp',
    'openmp/limits.cpp',
    'openmp/openmp_backend.cpp',
    'openmp/padding.cpp',
    'openmp/pixel_groups.cpp',
    'openmp/pixel_product.cpp',
    'openmp/pool_and_norm.cpp',
    'openmp/rounded_attention.cpp',
    'openmp/rounded_product.cpp',
    'openmp/sparse_product.cpp',
    'openmp/strided.cpp',
    'openmp/tiler.cpp',
    'openmp/wide_product.cpp',
  ),
}
# Highway includes these files again for each SIMD target.
units += {'kernels': files('openmp/kernels.cpp')}
units += {'product_kernels': files('openmp/product_kernels.cpp')}
