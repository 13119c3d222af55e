"""Tells whether `torch.compile` is tracing this code, which then must not launch anything."""

from sys import modules
from types import ModuleType


def torch_graphs() -> ModuleType | None:
    """Return the module that adds to PyTorch's graph, if one is being traced. PyTorch must have been imported."""
    try:
        if not modules["torch"].compiler.is_dynamo_compiling():
            return None
    except AttributeError:  # It is old, or half imported, or someone has blocked it with None.
        return None
    from . import torch_graphs

    return torch_graphs
