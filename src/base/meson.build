units += {'base': files('file_format.cpp', 'text.cpp', 'text_file.cpp', 'version.cpp')}
