test_units += {'predict': files('sampling_test.cpp')}
