units += {
  'base': files('file_format.cpp', 'spelling.cpp', 'text.cpp', 'text_file.cpp', 'version.cpp'),
}
