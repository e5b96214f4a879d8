unit_sources += files('engine_test.cpp', 'plan_test.cpp', 'scheduler_test.cpp')
