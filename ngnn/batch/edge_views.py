"""The index that passes edge states from one layer to the next, for GatedGCN."""

import numpy as np

from ngnn import ragged
from ngnn.bags import hashing
from ngnn.batch.builder import BagBuilder
from ngnn.batch.writer import Dim
from ngnn.ops.sparse import Grouping


def earlier_entries(bag: BagBuilder) -> tuple[Grouping, ...]:
    """Return, for each block after a block of classes, its entries' entries in that earlier block.

    An entry is identified by its output row, its input row and its edge's features.
    """
    later = [(t.own, t.ptr, t.source, t.edge, f"edges {d}") for d, t in enumerate(bag.layers)][1:]
    if (own := bag.arrays.copy_class) is not None:
        copies = bag.copies
        later.append((own, copies.edge_ptr, own[copies.neighbour], copies.edge, "edges"))
    kinds, found = hashing.feature_colours(bag.arrays.edges), []
    for depth, (own, ptr, source, edge, name) in enumerate(later):
        table = bag.layers[depth]
        targets = np.concatenate([ragged.owners(table.ptr), own[ragged.owners(ptr)]])
        ends = np.column_stack([targets, np.concatenate([table.source, table.own[source]])])
        number, first = hashing.number(hashing.absorb(kinds[np.append(table.edge, edge)], ends))
        earlier = Dim(len(table.source), f"edges {depth}")
        found.append(bag.writer.lookup(first[number[earlier:]], Dim(len(source), name), earlier))
    return tuple(found)
