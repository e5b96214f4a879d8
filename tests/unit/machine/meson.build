test_units += {'machine': files('machine_test.cpp')}
