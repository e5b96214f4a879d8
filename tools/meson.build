# These use the public API alone.
executable('heat', 'examples/heat.cpp', dependencies: ganglion_dep)
executable('own_loss', 'examples/own_loss.cpp', dependencies: ganglion_dep)
executable('reduce_timing', 'benchmarks/reduce_timing.cpp', dependencies: ganglion_dep)

executable('machine_limits', 'benchmarks/machine_limits.cpp', dependencies: internal_dep)
