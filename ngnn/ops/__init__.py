"""Operators on tensors, and the frozen tree of tensors that a layer is given to apply them to."""

from ngnn.ops.bag import Bag, State
from ngnn.ops.blocks import Block
from ngnn.ops.dropout import Dropout
from ngnn.ops.linear import Linear
from ngnn.ops.norm import BatchNorm

__all__ = ["Bag", "BatchNorm", "Block", "Dropout", "Linear", "State"]
