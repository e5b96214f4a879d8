test_units += {'train': files('progress_test.cpp', 'sampling_test.cpp', 'schedule_test.cpp', 'stopping_test.cpp', 'tally_test.cpp')}
