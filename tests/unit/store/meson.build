test_units += {'store': files('run_folder_test.cpp')}
