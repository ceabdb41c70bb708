"""Reproduce, compare and extend subgraph GNNs."""
