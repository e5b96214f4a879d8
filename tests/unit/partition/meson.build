test_units += {'partition': files('butterfly_test.cpp', 'grid_test.cpp', 'partition_test.cpp', 'stages_test.cpp')}
