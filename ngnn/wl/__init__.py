"""Exact colour refinements of bags. A scheme names the one that bounds what it can tell apart."""

from ngnn.wl.neighbourhood import Neighbourhood
from ngnn.wl.refinements import Coupled, Hashed, Refilled, Separate

Refinement = Separate | Coupled | Refilled | Neighbourhood

__all__ = ["Coupled", "Hashed", "Neighbourhood", "Refilled", "Refinement", "Separate"]
