units += {'compare': files('diff.cpp', 'tensors.cpp', 'tolerance.cpp', 'verify.cpp')}
