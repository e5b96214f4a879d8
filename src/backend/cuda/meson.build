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
nccl_sources = files('nccl_carrier.cpp', 'nccl_library.cpp')
# nvcc compiles each list as one unit, because it takes longer over the headers than over most files.
cuda_kernels = {
  'products': ['conv', 'dense', 'dense_narrow', 'dense_wide'],
  'others': ['attention', 'elementwise', 'folds'],
  'bfloat16': ['bfloat16/attention', 'bfloat16/factors', 'bfloat16/plain_attention', 'bfloat16/plain_product'],
  'wgmma': ['bfloat16/tiled_product'],
}

nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
absent_sources = files('absent.cpp', 'nccl_absent.cpp')
cuda_sources = absent_sources
cuda_args = []
cuda_dep = declare_dependency()

if nvcc.found()
  # nvcc knows where its own headers and libraries are, however the toolkit was packaged.
  said = run_command(nvcc, '--dryrun', '-x', 'cu', '/dev/null', check: true).stderr()
  cuda_includes = []
  cuda_libraries = []
  nccl_folders = []
  foreach word : said.replace('"', ' ').split()
    if word.startswith('-I') and fs.is_dir(word.substring(2))
      cuda_includes += '-isystem' + word.substring(2)
      # NVIDIA's PyPI packages put NCCL beside the toolkit.
      nccl_folders += [word.substring(2) / '..', word.substring(2) / '../../nccl']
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
  foreach name, members : cuda_kernels
    included = []
    foreach member : members
      if member != members[0]
        included += ['--pre-include', files(member + '.cu')]
      endif
    endforeach
    targets = []
    foreach number : architectures
      # Hopper's `wgmma` needs 90a. That takes one more pass of nvcc, since the PTX for later GPUs
      # cannot come from it.
      targets += '-gencode=arch=compute_@0@,code=sm_@0@'.format(
        number == '90' and name == 'wgmma' ? '90a' : number,
      )
    endforeach
    cuda_sources += custom_target(
      input: members[0] + '.cu',
      output: name + '.o',
      depfile: name + '.d',
      depend_files: files('nvcc.options'),
      command: [nvcc, nvcc_args, targets, included, '-ccbin', cpp.cmd_array()[-1], '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
    )
  endforeach
  cuda_args = [cuda_includes, '-DGANGLION_CUDA_LIBRARIES="@0@"'.format(cuda_libraries.get(0, ''))]

  # Only NCCL's header is needed here. The library is loaded at run time.
  nccl_home = ''
  foreach folder : get_option('nccl') != '' ? [get_option('nccl')] : nccl_folders + ['/usr']
    if nccl_home == '' and fs.is_file(folder / 'include/nccl.h')
      nccl_home = folder
    endif
  endforeach
  if nccl_home == '' and get_option('nccl') != ''
    error('-Dnccl names a folder that has no include/nccl.h')
  endif
  cuda_sources += nccl_home != '' ? nccl_sources : files('nccl_absent.cpp')
  if nccl_home not in ['', '/usr']
    cuda_args += '-isystem' + nccl_home / 'include'
  endif
  cuda_args += '-DGANGLION_NCCL_LIBRARIES="@0@/lib"'.format(nccl_home)
  summary('NCCL', nccl_home != '', bool_yn: true)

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
