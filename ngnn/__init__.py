"""Reproduce, compare and extend subgraph GNNs.

docs/python.md says which names are public. This module imports them only when they are used, so
that light commands start at once.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ngnn.api import load, train

__all__ = ["load", "train"]
__version__ = "0.3.0"


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'ngnn' has no attribute {name!r}")
    from ngnn import api

    return getattr(api, name)
