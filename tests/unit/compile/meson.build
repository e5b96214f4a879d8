test_units += {'compile': files('compile_test.cpp')}
