test_units += {'output': files('progress_test.cpp')}
