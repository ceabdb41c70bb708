"""Reproduce, compare and extend subgraph GNNs.

docs/python.md says which names are public. This module imports nothing, so that light commands
start at once.
"""

__version__ = "0.1.0"
