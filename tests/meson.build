subdir('support/emulator')
subdir('unit')

distributed_sources = files(
  'distributed/api_test.cpp',
  'distributed/collectives_test.cpp',
  'distributed/context_test.cpp',
  'distributed/exchange_test.cpp',
  'distributed/gpu_test.cpp',
  'distributed/reduction_test.cpp',
)

boost_test = declare_dependency(
  compile_args: '-DBOOST_TEST_DYN_LINK',
  dependencies: dependency('boost', modules: ['unit_test_framework']),
)
# Tests are compiled for a short build; the library under test keeps its own optimisation.
quick_build = ['optimization=1']

kernel_trials = static_library(
  'kernel_trials',
  'support/trials/attention.cpp',
  'support/trials/bfloat16.cpp',
  'support/trials/dense.cpp',
  'support/trials/images.cpp',
  'support/trials/values.cpp',
  dependencies: own_headers,
  override_options: as_one_unit + ['optimization=2'],
)
unit_sources = []
foreach folder, sources : test_units
  unit_sources += sources
endforeach
unit_cases = static_library(
  'unit_cases',
  unit_sources,
  include_directories: emulator_headers,
  dependencies: [own_headers, boost_test],
  override_options: ['unity=on', 'unity_size=24', 'optimization=0'],
)
unit_tests = executable(
  'unit_tests',
  'unit/main.cpp',
  link_whole: unit_cases,
  link_with: [command_line, kernel_trials],
  dependencies: [emulated_dep, boost_test],
  override_options: quick_build,
)
test('unit', unit_tests, suite: 'unit', timeout: 300)

# pytest launches these: see tools/test.
distributed_cases = static_library(
  'distributed_cases',
  distributed_sources,
  include_directories: emulator_headers,
  dependencies: [own_headers, boost_test],
  override_options: as_one_unit + ['optimization=0'],
)
executable(
  'distributed_tests',
  'distributed/main.cpp',
  link_whole: distributed_cases,
  dependencies: [emulated_dep, boost_test],
  override_options: ['optimization=0'],
)
executable(
  'ganglion_emulated',
  'support/faulty_backend.cpp',
  link_args: '-Wl,--wrap=_ZN8ganglion12make_backendERKNS_10RunOptionsERKNS_12SurroundingsE',
  override_options: ['optimization=0'],
  objects: ganglion_program.extract_all_objects(recursive: false),
  link_with: [command_line, results],
  dependencies: emulated_dep,
)
executable(
  'ganglion_without_cuda',
  absent_sources,
  objects: ganglion_program.extract_all_objects(recursive: false),
  link_with: [command_line, results],
  dependencies: core_dep,
)
executable('planted', planted_sources, cpp_args: emulator_args, dependencies: emulated_dep)
shared_module(
  'faults',
  'support/faults.cpp',
  dependencies: [mpi.as_system(), hdf5.as_system(), dl],
)
