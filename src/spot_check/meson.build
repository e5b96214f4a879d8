units += {'spot_check': files('probe.cpp', 'spot_checker.cpp', 'spots.cpp')}
