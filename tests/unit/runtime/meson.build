test_units += {
  'runtime': files(
    'engine_test.cpp',
    'layouts_test.cpp',
    'step_queue_test.cpp',
  ),
}
