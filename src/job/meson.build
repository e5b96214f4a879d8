library_sources += files(
  'job_document.cpp',
  'job_reader.cpp',
  'job_writer.cpp',
  'resolve.cpp',
  'validate.cpp',
)
