unit_sources += files('butterfly_test.cpp', 'grid_test.cpp', 'partition_test.cpp')
