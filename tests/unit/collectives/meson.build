test_units += {'collectives': files('reduction_test.cpp')}
