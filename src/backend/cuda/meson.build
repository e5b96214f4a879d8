# Sets cuda_sources: this folder's back end where there is an nvcc, and otherwise one that says so.

cuda_host_sources = files(
  'bfloat16/cublas_lt.cpp',
  'bfloat16/tensor_cores.cpp',
  'cublas.cpp',
  'cuda_backend.cpp',
  'runtime.cpp',
  'staging.cpp',
  'step_slot.cpp',
)
cuda_kernels = [
  'attention',
  'bfloat16/attention',
  'bfloat16/factors',
  'bfloat16/plain_attention',
  'bfloat16/plain_product',
  'bfloat16/tiled_product',
  'conv',
  'dense',
  'dense_narrow',
  'dense_wide',
  'elementwise',
  'folds',
]
kernels_with_wgmma = ['bfloat16/tiled_product']

nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
absent_sources = files('absent.cpp')
cuda_sources = absent_sources
cuda_args = []
cuda_dep = declare_dependency()

if nvcc.found()
  # nvcc knows where its own headers and libraries are, however the toolkit was packaged.
  said = run_command(nvcc, '--dryrun', '-x', 'cu', '/dev/null', check: true).stderr()
  cuda_includes = []
  cuda_libraries = []
  foreach word : said.replace('"', ' ').split()
    if word.startswith('-I') and fs.is_dir(word.substring(2))
      cuda_includes += '-isystem' + word.substring(2)
    elif word.startswith('-L') and not word.endswith('stubs') and fs.is_dir(word.substring(2))
      cuda_libraries += word.substring(2)
    endif
  endforeach

  nvcc_args = ['--options-file', files('nvcc.options'), '-Xcompiler=-fPIC']
  foreach folder : ['', 'include', 'src']
    nvcc_args += '-I' + meson.project_source_root() / folder
  endforeach
  architectures = get_option('gpu_architectures')
  nvcc_args += '-gencode=arch=compute_@0@,code=compute_@0@'.format(architectures[-1])

  cuda_sources = cuda_host_sources
  foreach name : cuda_kernels
    targets = []
    foreach number : architectures
      # Hopper's `wgmma` needs 90a. That takes one more pass of nvcc, since the PTX for later GPUs
      # cannot come from it.
      targets += '-gencode=arch=compute_@0@,code=sm_@0@'.format(
        number == '90' and name in kernels_with_wgmma ? '90a' : number,
      )
    endforeach
    cuda_sources += custom_target(
      input: name + '.cu',
      output: name.underscorify() + '.o',
      depfile: name.underscorify() + '.d',
      depend_files: files('nvcc.options'),
      command: [nvcc, nvcc_args, targets, '-ccbin', cpp.cmd_array()[-1], '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
    )
  endforeach
  cuda_args = [cuda_includes, '-DGANGLION_CUDA_LIBRARIES="@0@"'.format(cuda_libraries.get(0, ''))]
  # The static runtime looks for a driver only when a GPU is asked for.
  cuda_dep = declare_dependency(
    dependencies: [
      cpp.find_library('cudart_static', dirs: cuda_libraries),
      cpp.find_library('rt', required: false),
      dependency('threads'),
      dl,
    ],
  )
endif
summary('CUDA back end', nvcc.found(), bool_yn: true)
