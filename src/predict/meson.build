units += {
  'predict': files(
    'continuations.cpp',
    'generate.cpp',
    'logprobs.cpp',
    'predict.cpp',
    'prediction_files.cpp',
    'prompt_file.cpp',
    'sampling.cpp',
    'tokenizer.cpp',
    'tokenizer_program.cpp',
  ),
}
