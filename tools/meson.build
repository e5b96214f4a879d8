# These use the public API alone.
executable('half_the_ranks', 'examples/half_the_ranks.cpp', dependencies: ganglion_dep)
executable('heat', 'examples/heat.cpp', dependencies: ganglion_dep)
executable('own_layer', 'examples/own_layer.cpp', dependencies: ganglion_dep)
executable('own_loss', 'examples/own_loss.cpp', dependencies: ganglion_dep)
executable('reduce_timing', 'benchmarks/reduce_timing.cpp', dependencies: ganglion_dep)

executable('check_costs', 'benchmarks/check_costs.cpp', dependencies: internal_dep, override_options: ['optimization=0'])

# The program that tools/gpu-check runs, and the same program under the emulator, for the tests.
gpu_check_sources = files(
  'gpu/bfloat16.cpp',
  'gpu/convolutions.cpp',
  'gpu/kernels.cpp',
  'gpu/main.cpp',
  'gpu/nccl.cpp',
  'gpu/products.cpp',
  'gpu/steps.cpp',
)
executable(
  'gpu_check_emulated',
  gpu_check_sources,
  link_with: kernel_trials,
  dependencies: emulated_dep,
  override_options: as_one_unit + quick_build,
)
if nvcc.found()
  executable(
    'gpu_check',
    gpu_check_sources,
    cpp_args: cuda_args,
    link_with: kernel_trials,
    dependencies: [internal_dep, cuda_dep],
    override_options: as_one_unit + quick_build,
  )
endif

# tools/cross-check builds this for other processors.
executable('digests', 'standalone/digests.cpp', dependencies: internal_dep)
