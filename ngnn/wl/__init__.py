"""Exact colour refinements of bags. A scheme names the one that bounds what it can tell apart."""

from ngnn.wl.refinements import Coupled, Hashed, Refilled, Refinement, Separate

__all__ = ["Coupled", "Hashed", "Refilled", "Refinement", "Separate"]
