"""Collects what a model's modules declare: the data that they read, and their memory."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from torch import nn

from ngnn.bags import Reads, Tie
from ngnn.batch.memory import Footprint
from ngnn.ops import BatchNorm
from ngnn.ops.norm import NORMS

MAX_COUNTED_WIDTH = 512
"""The most outputs that are counted for one linear map. A wider map is taken to produce a weight
matrix for each distinct edge, as in `EdgeConditioned`, and not a vector for each row."""


def declared_reads(model: nn.Module) -> Reads:
    """Return the union of the `reads` of a model and all its submodules."""
    return reduce(or_, (getattr(module, "reads", Reads()) for module in model.modules()))


def counted_footprint(parts: Sequence[nn.Module], depth: int, reads: Reads) -> Footprint:
    """Estimate the memory that training takes, from the modules' linear maps and batch norms.

    A module can declare further memory with four optional attributes: `hidden_values` (values kept
    for each row), `edge_values` (values kept for each edge), `stores_messages` and `on_pairs`.
    """
    modules = [module for part in parts for module in part.modules()]
    linears = [module for module in modules if isinstance(module, nn.Linear)]
    norms = [module for module in modules if isinstance(module, BatchNorm)]
    values = sum(each.in_features + min(each.out_features, MAX_COUNTED_WIDTH) for each in linears)
    values += sum(len(norm.weight) for norm in norms)
    values += sum(getattr(module, "hidden_values", 0) for module in modules)
    # Splitting a batch into pieces changes batch norm and the masks of dropout. It may also change
    # a module that runs on single copies, since that can read any row.
    couples_rows = reads.tie == Tie.COPY or any(
        isinstance(module, NORMS) or (isinstance(module, nn.Dropout) and module.p)
        for module in modules
    )
    return Footprint(
        max(values, 1),
        depth,
        per_edge=any(getattr(module, "stores_messages", False) for module in modules),
        per_pair=any(getattr(module, "on_pairs", False) for module in modules),
        separable=not couples_rows,
        edge_values=sum(getattr(module, "edge_values", 0) for module in modules),
    )
