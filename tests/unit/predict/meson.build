test_units += {'predict': files('logprobs_test.cpp', 'sampling_test.cpp')}
