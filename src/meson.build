library_sources = files(
  'model/job_document.cpp',
  'model/job_reader.cpp',
  'model/job_writer.cpp',
  'model/resolve.cpp',
  'model/text.cpp',
  'model/text_file.cpp',
  'model/validate.cpp',
)

program_sources = files(
)
