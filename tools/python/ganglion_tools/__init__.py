"""Reads Ganglion's runs, checkpoints and traces, and only as much of them as is asked for.

`ganglion_tools.pytorch` needs PyTorch, and `ganglion_tools.images` needs Pillow.
"""

from .digests import digest
from .files import GanglionError, Layer, Neuron, Run, StoredFile

__all__ = ["GanglionError", "Layer", "Neuron", "Run", "StoredFile", "digest"]
