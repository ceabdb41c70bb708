"""What a model's modules declare, taken together."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from torch import nn

from ngnn.bags import Reads, Tie
from ngnn.batch.memory import Footprint
from ngnn.ops import BatchNorm
from ngnn.ops.norm import NORMS

WIDEST_ROW = 512
"""A wider linear map makes matrices for kinds of edges, not rows for copies."""


def declared_reads(model: nn.Module) -> Reads:
    return reduce(or_, (getattr(module, "reads", Reads()) for module in model.modules()))


def counted_footprint(parts: Sequence[nn.Module], depth: int, reads: Reads) -> Footprint:
    """Counts linear maps and batch norms. A module tells of more by four optional attributes.

    They are `hidden_values` for each row, `edge_values` for each edge, `stores_messages` and
    `on_pairs`.
    """
    modules = [module for part in parts for module in part.modules()]
    linears = [module for module in modules if isinstance(module, nn.Linear)]
    norms = [module for module in modules if isinstance(module, BatchNorm)]
    values = sum(each.in_features + min(each.out_features, WIDEST_ROW) for each in linears)
    values += sum(len(norm.weight) for norm in norms)
    values += sum(getattr(module, "hidden_values", 0) for module in modules)
    # Dropout draws differently for pieces, and a module on single copies may do anything.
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
