test_units += {'job': files('job_document_test.cpp', 'job_test.cpp', 'wiring_test.cpp')}
