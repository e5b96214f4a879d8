unit_sources += files('buffers_test.cpp', 'edges_test.cpp')
