"""The batch that a model is given, and the operators and modules that act on shared rows.

A *copy* is one node inside one subgraph. Copies that are certain to have equal states form a
*class*, and share one *row* of a state matrix. The operators weight each row by the number of
copies that it stands for, so the results are those of the full bag.
"""

from ngnn.ops.bag import Bag, Batch, Rows, State
from ngnn.ops.blocks import Block
from ngnn.ops.dropout import Dropout
from ngnn.ops.linear import Linear
from ngnn.ops.norm import BatchNorm
from ngnn.ops.sparse import Grouping, Relation

__all__ = [
    "Bag", "Batch", "BatchNorm", "Block", "Dropout", "Grouping", "Linear", "Relation", "Rows",
    "State",
]  # fmt: skip
