"""Exact colour refinements of bags. A scheme names the one that bounds what it can tell apart."""

from ngnn.wl.neighbourhood import Neighbourhood
from ngnn.wl.paired import Paired
from ngnn.wl.refinements import Coupled, Hashed, Refilled, Separate

Refinement = Separate | Coupled | Refilled | Neighbourhood | Paired

__all__ = ["Coupled", "Hashed", "Neighbourhood", "Paired", "Refilled", "Refinement", "Separate"]
