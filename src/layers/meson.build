units += {
  'layers': files(
    'batch_norm.cpp',
    'built_in.cpp',
    'conv.cpp',
    'dense.cpp',
    'dense_op.cpp',
    'dropout.cpp',
    'layer_norm.cpp',
    'losses.cpp',
    'neuron_layer.cpp',
    'op.cpp',
    'pool.cpp',
  ),
}
