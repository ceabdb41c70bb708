"""From graphs to bags of subgraphs, in NumPy and Numba."""

from ngnn.bags.classes import Reads, Tie
from ngnn.bags.policies import (
    CustomPolicy,
    EdgeDeleted,
    Ego,
    EgoPlus,
    Identity,
    NodeDeleted,
    NodeDropped,
    NodeMarked,
    Policy,
    Whole,
)

__all__ = [
    "CustomPolicy",
    "EdgeDeleted",
    "Ego",
    "EgoPlus",
    "Identity",
    "NodeDeleted",
    "NodeDropped",
    "NodeMarked",
    "Policy",
    "Reads",
    "Tie",
    "Whole",
]
