test_units += {'plan': files('plan_test.cpp', 'timeline_test.cpp')}
