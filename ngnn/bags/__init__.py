"""Policies, which turn a graph into a bag of subgraphs, and what a model declares it reads."""

from ngnn.bags.central import Central
from ngnn.bags.custom import CustomPolicy
from ngnn.bags.ego_pair import EgoPair
from ngnn.bags.policies import (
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
from ngnn.bags.reads import Reads, Tie

__all__ = [
    "Central",
    "CustomPolicy",
    "EdgeDeleted",
    "Ego",
    "EgoPair",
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
