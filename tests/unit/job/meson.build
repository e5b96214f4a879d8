test_units += {'job': files('fine_tuning_test.cpp', 'job_document_test.cpp', 'job_test.cpp', 'wiring_test.cpp')}
