units += {
  'train': files(
    'bench.cpp',
    'evaluator.cpp',
    'fit.cpp',
    'job_setup.cpp',
    'memory.cpp',
    'metrics.cpp',
    'optimizer.cpp',
    'predict.cpp',
    'prediction_files.cpp',
    'progress.cpp',
    'run_output.cpp',
    'stopping.cpp',
    'trainer.cpp',
    'training.cpp',
    'training_files.cpp',
  ),
}
