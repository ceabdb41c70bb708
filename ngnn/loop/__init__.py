"""Every scheme, with sharing, for a training loop of your own over PyG data."""

from ngnn.loop.loader import BagLoader
from ngnn.loop.subgraph_gnn import SubgraphGNN

__all__ = ["BagLoader", "SubgraphGNN"]
