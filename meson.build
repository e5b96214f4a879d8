project(
  'ganglion',
  'cpp',
  version: files('tools/python/VERSION'),
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: ['cpp_std=c++20', 'buildtype=release', 'warning_level=2', 'default_library=static'],
)

cpp = meson.get_compiler('cpp')
fs = import('fs')

subdir('dependencies')

# Every fused multiply-add is written out, so the compiler must add none. Programs that use the
# public headers need this too.
exact_args = ['-ffp-contract=off']
# The next two change no value; they let loops with selects and square roots vectorise.
add_project_arguments(
  exact_args, '-fno-trapping-math', '-fno-math-errno', mpi_args,
  language: 'cpp',
)
# GCC 12 reports an impossible overlap inside std::string's operator+ (its bug 105651).
add_project_arguments(cpp.get_supported_arguments('-Wno-restrict'), language: 'cpp')
# GCC would join two rows of a fold into one loop, which it then cannot vectorise.
add_project_arguments(cpp.get_supported_arguments('-fno-loop-unroll-and-jam'), language: 'cpp')

dl = cpp.find_library('dl', required: false)
subdir('dependencies/boost_mpi')
fmt = dependency('fmt', include_type: 'system')
# A folder that holds MPI may also hold GNU libiconv, whose header then hides the C library's.
iconv = dependency('iconv')
if cpp.get_define('_LIBICONV_VERSION', prefix: '#include <iconv.h>', dependencies: [mpi, hdf5]) != ''
  iconv = declare_dependency(link_args: '-liconv', dependencies: iconv)
endif
libraries = [
  mpi.as_system(),
  boost_mpi,
  hdf5.as_system(),
  fmt,
  cpp.find_library('lzf', has_headers: 'liblzf/lzf.h'),
  cpp.find_library('png', has_headers: 'png.h'),
  cpp.find_library('turbojpeg', has_headers: 'turbojpeg.h'),
  cpp.find_library('utf8proc', has_headers: 'utf8proc.h'),
  dependency('threads'),
  iconv,
  dependency('libhwy'),
  dependency('libzip'),
  dependency('openmp'),
  dependency('tomlplusplus'),
  dependency('zlib'),
]

public_includes = include_directories('include')
private_includes = include_directories('.', 'src')

# The sources of a folder, or of several, are compiled as one unit, which takes a fraction of the
# time. So the names in their anonymous namespaces must differ.
as_one_unit = ['unity=on', 'unity_size=1000']
add_project_arguments(cpp.get_supported_arguments('-Wno-subobject-linkage'), language: 'cpp')
units = {}
subdir('partition')
subdir('src')

own_headers = declare_dependency(
  include_directories: [public_includes, private_includes],
  dependencies: [libraries, dependency('nlohmann_json').partial_dependency(compile_args: true, includes: true)],
)

# Everything except the CUDA back end, which the tests replace with an emulated one.
core_objects = []
# GCC 12 reports an overflow that cannot happen in fmt 9's parser.
quiet_fmt = meson.get_compiler('cpp').get_supported_arguments('-Wno-stringop-overflow')
unit_groups = {
  'inputs': ['base', 'data', 'job', 'machine'],
  'messages': ['collectives', 'comm'],
  'programs': ['compile', 'layers', 'passes', 'plan', 'program', 'spot_check'],
  'runs': ['compare', 'hdf5', 'output', 'predict', 'runtime', 'scores', 'store', 'train'],
}
grouped_units = {}
foreach folder, sources : units
  name = folder
  foreach group, folders : unit_groups
    name = folder in folders ? group : name
  endforeach
  grouped_units += {name: grouped_units.get(name, []) + sources}
endforeach
foreach name, sources : grouped_units
  core_objects += static_library(
    name,
    sources,
    cpp_args: [
      '-DGANGLION_VERSION="@0@"'.format(meson.project_version()),
      '-DGANGLION_DEBUG=@0@'.format(get_option('debug').to_int()),
    ] + quiet_fmt,
    dependencies: own_headers,
    override_options: as_one_unit,
    build_by_default: false,
  ).extract_all_objects(recursive: false)
endforeach
core = static_library('ganglion_core', objects: core_objects, link_language: 'cpp')
core_dep = declare_dependency(link_with: core, dependencies: own_headers)

ganglion_library = library(
  'ganglion',
  cuda_sources,
  objects: core_objects,
  cpp_args: cuda_args,
  dependencies: [own_headers, cuda_dep],
  install: true,
)
ganglion_dep = declare_dependency(
  link_with: ganglion_library,
  include_directories: public_includes,
  compile_args: exact_args + mpi_args,
  dependencies: [mpi.as_system(), boost_mpi],
)
internal_dep = declare_dependency(dependencies: [ganglion_dep, own_headers])

command_line = static_library(
  'command_line',
  argument_sources,
  dependencies: [own_headers, dependency('CLI11')],
  override_options: ['optimization=1'],
)
results = static_library(
  'results',
  result_sources,
  dependencies: own_headers,
  override_options: as_one_unit + ['optimization=1'],
)
ganglion_program = executable(
  'ganglion',
  program_sources,
  link_with: [command_line, results],
  dependencies: internal_dep,
  override_options: as_one_unit + ['optimization=1'],
  install: true,
)

meson.override_dependency('ganglion', ganglion_dep)
install_subdir('include/ganglion', install_dir: get_option('includedir'))
install_subdir('jobs', install_dir: get_option('datadir') / 'ganglion')
import('pkgconfig').generate(
  ganglion_library,
  description: 'Neural networks across MPI ranks, with the same bits on any number of them',
  libraries: mpi,
  extra_cflags: exact_args + mpi_args,
)

if get_option('python')
  subdir('bindings')
  subdir('tools/python/ganglion')
endif
if get_option('tests') and not meson.is_subproject()
  subdir('tests')
  subdir('tools')
endif
