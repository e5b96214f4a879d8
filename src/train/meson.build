library_sources += files(
  'bench.cpp',
  'descent.cpp',
  'fit.cpp',
  'job_setup.cpp',
  'metrics.cpp',
  'objective.cpp',
  'optimizer.cpp',
  'predict.cpp',
  'progress.cpp',
  'stopping.cpp',
  'trainer.cpp',
  'training.cpp',
)
