units += {
  'job': files(
    'graph.cpp',
    'job_document.cpp',
    'job_reader.cpp',
    'job_writer.cpp',
    'layer_registry.cpp',
    'learning_rate.cpp',
    'repeats.cpp',
    'validate.cpp',
    'wiring.cpp',
  ),
}
