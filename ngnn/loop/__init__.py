"""Subgraph GNNs with shared rows, for your own training loop over PyG data."""

from ngnn.loop.loader import BagLoader
from ngnn.loop.subgraph_gnn import SubgraphGNN

__all__ = ["BagLoader", "SubgraphGNN"]
