"""Reproduce, compare and extend subgraph GNNs.

The library is what `ngnn.bags`, `ngnn.ops` and `ngnn.nn` list in their `__all__`. This module
imports none of them, so that a command that needs no torch starts at once.
"""
