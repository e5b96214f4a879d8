test_units += {
  'train': files(
    'float_mode_test.cpp',
    'learning_checks_test.cpp',
    'schedule_test.cpp',
    'spot_checks_test.cpp',
    'stopping_test.cpp',
  ),
}
