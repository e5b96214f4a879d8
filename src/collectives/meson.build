units += {'collectives': files('calls.cpp', 'collectives.cpp')}
