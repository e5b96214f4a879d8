unit_sources += files('communicator_test.cpp')
