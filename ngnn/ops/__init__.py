"""The reductions that every model is made of, each in plain torch and as a tuned CPU kernel."""

from ngnn.ops.bag import Bag, State
from ngnn.ops.blocks import Block
from ngnn.ops.dropout import Dropout
from ngnn.ops.linear import Linear
from ngnn.ops.norm import BatchNorm

__all__ = ["Bag", "BatchNorm", "Block", "Dropout", "Linear", "State"]
