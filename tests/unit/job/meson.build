unit_sources += files(
  'job_document_test.cpp',
  'job_test.cpp',
)
