units += {
  'train': files(
    'bench.cpp',
    'fit.cpp',
    'job_setup.cpp',
    'learning_checks.cpp',
    'memory.cpp',
    'optimizer.cpp',
    'saver.cpp',
    'spot_rounds.cpp',
    'stopping.cpp',
    'trainer.cpp',
    'trainer_files.cpp',
    'trainer_state.cpp',
  ),
}
