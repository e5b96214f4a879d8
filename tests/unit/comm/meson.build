test_units += {'comm': files('communicator_test.cpp')}
