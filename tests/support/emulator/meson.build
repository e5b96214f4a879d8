# The CUDA back end's own source, compiled as C++ against the headers in include/.

emulator_args = cpp.get_supported_arguments(
  '-DGANGLION_CUDA_LIBRARIES=""',
  '-DGANGLION_NCCL_LIBRARIES=""',
  '-Wno-unknown-pragmas',
  '-fno-strict-aliasing',
  # GCC 12 can leave the upper halves of AVX registers in use, which slows `reference` tenfold.
  '-mprefer-vector-width=128',
  # A GPU faults on a misaligned float4.
  '-fsanitize=alignment',
  '-fsanitize-undefined-trap-on-error',
)
if not meson.is_cross_build() and cpp.has_argument('-mfma')
  # Without the instruction, each fused multiply-add is a call.
  if cpp.run('int main() { return !__builtin_cpu_supports("fma"); }', name: 'FMA').returncode() == 0
    emulator_args += '-mfma'
  endif
endif

emulator_headers = include_directories('include')
emulator_needs = [core_dep, dependency('boost', modules: ['context']), dl]
emulated_backend = []
foreach name, sources : {
  'emulated_kernels': ['kernels.cpp', 'threads.cpp'],
  'emulated_bfloat16': ['bfloat16_kernels.cpp'],
  'emulated_host': cuda_host_sources + nccl_sources,
  'emulator': [
    'cublas.cpp',
    'cublas_lt.cpp',
    'device.cpp',
    'graphs.cpp',
    'memory.cpp',
    'mpi.cpp',
    'nccl.cpp',
    'nccl_links.cpp',
    'streams.cpp',
    'tensor_cores.cpp',
  ],
}
  emulated_backend += static_library(
    name,
    sources,
    include_directories: emulator_headers,
    cpp_args: emulator_args,
    dependencies: emulator_needs,
    override_options: as_one_unit + ['optimization=2'],
  )
endforeach
# In place of internal_dep. The back end looks cuBLAS and NCCL up among the program's own symbols.
emulated_dep = declare_dependency(
  link_whole: emulated_backend,
  link_args: '-rdynamic',
  include_directories: emulator_headers,
  dependencies: emulator_needs,
)

planted_sources = files('planted.cpp')
