units += {
  'compile': files(
    'clipping.cpp',
    'compile.cpp',
    'gradients.cpp',
    'microbatch.cpp',
    'pipeline.cpp',
    'shards.cpp',
  ),
}
