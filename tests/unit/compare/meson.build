test_units += {'compare': files('diff_test.cpp')}
