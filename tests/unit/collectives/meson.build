unit_sources += files('reduction_test.cpp')
