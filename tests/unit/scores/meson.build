test_units += {'scores': files('tally_test.cpp')}
