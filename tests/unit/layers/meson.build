test_units += {
  'layers': files(
    'built_in_test.cpp',
    'dense_grid_test.cpp',
    'graphs_test.cpp',
    'imported_models_test.cpp',
    'losses_test.cpp',
    'neuron_layer_test.cpp',
    'sequences_test.cpp',
  ),
}
