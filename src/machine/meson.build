libraries += dependency('hwloc', version: '>=2.1')
library_sources += files(
  'cores.cpp',
  'machine.cpp',
)
