libraries += dependency('hwloc', version: '>=2.1')
units += {'machine': files('cores.cpp', 'machine.cpp')}
