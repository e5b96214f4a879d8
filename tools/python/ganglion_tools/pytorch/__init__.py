"""Turns PyTorch modules into jobs, and checkpoints into PyTorch modules."""

from .exporting import Graph, InputScaling, to_torch
from .importing import from_torch, load_into

__all__ = ["Graph", "InputScaling", "from_torch", "load_into", "to_torch"]
