test_units += {'schedule': files('buffers_test.cpp', 'edges_test.cpp')}
