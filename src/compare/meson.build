units += {'compare': files('any_files.cpp', 'diff.cpp', 'tensor_files.cpp', 'tensors.cpp', 'tolerance.cpp', 'verify.cpp')}
