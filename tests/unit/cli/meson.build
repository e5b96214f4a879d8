test_units += {'cli': files('arguments_test.cpp')}
