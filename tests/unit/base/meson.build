test_units += {'base': files('digest_test.cpp', 'text_file_test.cpp', 'text_test.cpp')}
