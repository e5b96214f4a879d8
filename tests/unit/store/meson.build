test_units += {'store': files('output_guard_test.cpp', 'run_folder_test.cpp')}
