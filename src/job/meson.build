units += {
  'job': files(
    'fine_tuning.cpp',
    'graph.cpp',
    'job_document.cpp',
    'job_reader.cpp',
    'job_writer.cpp',
    'layer_registry.cpp',
    'learning_rate.cpp',
    'named_ends.cpp',
    'repeats.cpp',
    'validate.cpp',
    'wiring.cpp',
  ),
}
