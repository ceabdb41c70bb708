"""Reproduce, compare and extend subgraph GNNs.

The library is what `ngnn.bags`, `ngnn.ops` and `ngnn.nn` list in their `__all__`, and the few names
that docs/python.md adds. This module imports nothing, so that light commands start at once.
"""
