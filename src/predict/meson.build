units += {
  'predict': files(
    'generate.cpp',
    'predict.cpp',
    'prediction_files.cpp',
    'sampling.cpp',
  ),
}
