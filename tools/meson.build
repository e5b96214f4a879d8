# These use the public API alone.
executable('half_the_ranks', 'examples/half_the_ranks.cpp', dependencies: ganglion_dep)
executable('heat', 'examples/heat.cpp', dependencies: ganglion_dep)
executable('own_layer', 'examples/own_layer.cpp', dependencies: ganglion_dep)
executable('own_loss', 'examples/own_loss.cpp', dependencies: ganglion_dep)
executable('reduce_timing', 'benchmarks/reduce_timing.cpp', dependencies: ganglion_dep)

executable('machine_limits', 'benchmarks/machine_limits.cpp', dependencies: internal_dep)

# tools/gpu-check builds this by itself for a GPU.
executable(
  'gpu_check_emulated',
  'gpu/backends.cpp',
  'gpu/convolutions.cpp',
  'gpu/kernels.cpp',
  'gpu/main.cpp',
  'gpu/products.cpp',
  'gpu/steps.cpp',
  link_with: kernel_trials,
  dependencies: emulated_dep,
  override_options: quick_build,
)
# And tools/cross-check this one, for other processors.
executable('digests', 'standalone/digests.cpp', dependencies: internal_dep)
