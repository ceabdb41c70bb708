"""Messages that pass through a matrix chosen by their kind of edge."""

import torch
from torch import Tensor

from ngnn.ops.sparse import Relation, lookup

TILE = 16


def mapped_sum(x: Tensor, matrices: Tensor, relation: Relation) -> Tensor:
    """Σ x[source] @ matrices[edge] over each row's entries, for matrices `[kinds, in, out]`.

    Entries of one kind are packed into tiles, so that a matrix is read once per tile and is never
    copied for each message.
    """
    assert relation.edge is not None
    kinds, width_in, width_out = matrices.shape
    kind, order = relation.edge.sort(stable=True)
    bounds = torch.searchsorted(kind, torch.arange(kinds + 1, dtype=kind.dtype, device=x.device))
    tiles = (bounds.diff() + TILE - 1) // TILE
    tile_ends = tiles.cumsum(0)
    # A GPU would wait to learn the exact number of tiles, so it takes a bound.
    num_tiles = int(tiles.sum()) if x.is_cpu else kinds + len(kind) // TILE
    tile_kind = torch.searchsorted(tile_ends, torch.arange(num_tiles, device=x.device), right=True)

    sorted_place = torch.arange(len(kind), device=x.device)
    sorted_place += ((tile_ends - tiles) * TILE - bounds[:-1])[kind]
    place = torch.empty_like(sorted_place).index_copy(0, order, sorted_place)
    source = relation.source.new_zeros(num_tiles * TILE).index_copy(0, place, relation.source)

    inputs = lookup(x, source).view(num_tiles, TILE, width_in)
    maps = lookup(matrices.flatten(1), tile_kind.clamp(max=kinds - 1))
    messages = inputs @ maps.view(num_tiles, width_in, width_out)
    return Relation(relation.ptr, place, relation.weight).sum(messages.flatten(0, 1))
