test_units += {
  'backend': files(
    'backend_test.cpp',
    'bfloat16_test.cpp',
    'capture_test.cpp',
    'cuda_test.cpp',
    'math_test.cpp',
    'nccl_test.cpp',
    'openmp_test.cpp',
    'team_test.cpp',
    'tensor_cores_test.cpp',
  ),
}
