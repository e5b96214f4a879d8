test_units += {'program': files('edges_test.cpp')}
