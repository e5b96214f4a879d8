binding_sources = files('collectives.cpp', 'module.cpp', 'network.cpp', 'ranks.cpp', 'reductions.cpp', 'session.cpp', 'sources.cpp')
