test_units += {'hdf5': files('entry_test.cpp', 'storage_test.cpp')}
