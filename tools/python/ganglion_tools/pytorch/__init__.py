"""Turns PyTorch modules into jobs, and checkpoints into PyTorch modules."""

from .exporting import Graph, to_torch
from .importing import from_torch, load_into, with_scaling
from .scaling import InputScaling

__all__ = ["Graph", "InputScaling", "from_torch", "load_into", "to_torch", "with_scaling"]
