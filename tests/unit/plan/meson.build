test_units += {'plan': files('plan_test.cpp')}
