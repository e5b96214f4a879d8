# The unit tests link this one too.
argument_sources = files('arguments.cpp')
# The Python package reports its results with these.
result_sources = files('diff.cpp', 'generated.cpp', 'replay.cpp', 'scores.cpp', 'train.cpp', 'verify.cpp')
program_sources = files('bench.cpp', 'generate.cpp', 'inspect.cpp', 'main.cpp', 'plan.cpp', 'predict.cpp', 'profile.cpp')
