"""Neural networks across MPI ranks, with the same bits on any number of them.

    net = ganglion.Network("job.toml")
    net.fit(x, y, epochs=3)
    net.predict(x), net.digest

The same script runs alone or under mpirun. `ganglion.autograd` needs PyTorch.
"""

from ganglion_tools import Layer, Neuron

from ._core import request_stop, stop_on_signals
from ._core import version as __version__
from ._network import Network, diff, load, verify
from ._ranks import rank, ranks
from ._replays import bisect, replay
from ._results import Error, HardwareError, InputError, Result, RunError

__all__ = [
    "Error",
    "HardwareError",
    "InputError",
    "Layer",
    "Network",
    "Neuron",
    "Result",
    "RunError",
    "__version__",
    "bisect",
    "diff",
    "load",
    "rank",
    "ranks",
    "replay",
    "request_stop",
    "stop_on_signals",
    "verify",
]
