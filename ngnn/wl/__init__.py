"""Exact Weisfeiler-Leman (WL) colour refinements of bags of subgraphs.

Each scheme names the refinement that bounds its expressive power. A refinement is called on a
`GraphChunk`, and returns one colour for each subgraph. A colour is a 128-bit hash, stored as a
row of two `uint64` values. If a refinement's `whole_bags` is true, subgraphs exchange colours,
so a graph's whole bag must be in memory at once.
"""

from ngnn.wl.neighbourhood import Neighbourhood
from ngnn.wl.paired import Paired
from ngnn.wl.refinements import Coupled, Hashed, Refilled, Separate

Refinement = Separate | Coupled | Refilled | Neighbourhood | Paired
"""Any of the refinements that a scheme's `refinement` method can return."""

__all__ = ["Coupled", "Hashed", "Neighbourhood", "Paired", "Refilled", "Refinement", "Separate"]
