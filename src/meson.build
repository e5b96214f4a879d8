library_sources = files(
  'backend/backend.cpp',
  'backend/host_memory.cpp',
  'backend/openmp/dense_backward.cpp',
  'backend/openmp/dense_forward.cpp',
  'backend/openmp/kernels.cpp',
  'backend/openmp/openmp_backend.cpp',
  'backend/openmp/strided.cpp',
  'backend/reference/dense.cpp',
  'backend/reference/elementwise.cpp',
  'backend/tensor.cpp',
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
