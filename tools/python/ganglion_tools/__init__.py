"""Reads Ganglion's runs, checkpoints and traces, and only as much of them as is asked for.

`ganglion_tools.pytorch` needs PyTorch, and `ganglion_tools.images` needs Pillow.
"""

from .digests import digest
from .errors import GanglionError
from .files import Run, StoredFile
from .layers import Layer, Neuron

__all__ = ["GanglionError", "Layer", "Neuron", "Run", "StoredFile", "digest"]
