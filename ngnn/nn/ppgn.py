"""The 3-WL encoder of Maron et al., "Provably Powerful Graph Networks"."""

import numpy as np
import torch
from torch import Tensor, nn

from ngnn import ragged
from ngnn.nn.convs import Conv
from ngnn.nn.features import Edges
from ngnn.nn.steps import Steps
from ngnn.ops import Block, Linear
from ngnn.ops.sparse import lookup


class Pairs:
    """The ordered pairs within each subgraph, one row each.

    Subgraphs of equal size lie together and are multiplied as one batch, so nothing is padded.
    """

    def __init__(self, block: Block) -> None:
        copies, place = block.copies, block.place
        assert copies is not None and place is not None
        sizes, order = copies.sizes, np.argsort(copies.sizes, kind="stable")
        self.sizes, self.counts = (values.tolist() for values in np.unique_counts(sizes))
        starts = np.empty_like(sizes)
        starts[order] = ragged.pointers(sizes[order] ** 2)[:-1]
        subgraph, total = ragged.owners(copies.ptr), int((sizes**2).sum())
        local = np.arange(len(copies)) - copies.ptr[subgraph]
        row_start = starts[subgraph] + local * sizes[subgraph]
        edge_pairs = row_start[ragged.owners(copies.edge_ptr)] + local[copies.neighbour]
        _, columns = ragged.gather(copies.ptr, np.repeat(order, sizes[order]))
        self.diagonal = place.grouping(row_start + local, total)
        self.edges = place.grouping(edge_pairs, total)
        self.by_column = place.grouping(columns, len(copies))

    def multiply(self, left: Tensor, right: Tensor) -> Tensor:
        """Each subgraph's matrix product, channel by channel."""
        lengths = [count * size**2 for size, count in zip(self.sizes, self.counts, strict=True)]
        products = []
        for size, *factors in zip(
            self.sizes, left.split(lengths), right.split(lengths), strict=True
        ):
            p, q = (z.unflatten(0, (-1, size, size)).permute(0, 3, 1, 2) for z in factors)
            products.append((p @ q).permute(0, 2, 3, 1).flatten(0, 2))
        return torch.cat(products)


class ProductBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.left = Steps(["linear", "relu", "linear", "relu"], in_channels, out_channels)
        self.right = Steps(["linear", "relu", "linear", "relu"], in_channels, out_channels)
        self.join = Linear(in_channels + out_channels, out_channels)

    def forward(self, z: Tensor, pairs: Pairs) -> Tensor:
        return self.join(torch.cat([z, pairs.multiply(self.left(z), self.right(z))], dim=1))


class PPGN(Conv):
    """States on the diagonal and edges off it pass through `blocks` products, then back to nodes.

    A last input channel holds the adjacency, so that edges without features count too.
    """

    stores_pairs = True

    def __init__(self, in_channels: int, out_channels: int, edges: Edges, blocks: int = 2) -> None:
        super().__init__()
        self.edge_embedding = edges.embedding(in_channels)
        widths = [in_channels + 1] + [out_channels] * (blocks - 1)
        self.blocks = nn.ModuleList(ProductBlock(width, out_channels) for width in widths)
        self.readout = Steps(
            ["norm", "linear", "norm", "relu", "linear"], 2 * out_channels, out_channels
        )

    def forward(self, x: Tensor, block: Block) -> Tensor:
        assert block.neighbours.edge is not None
        pairs, pad = Pairs(block), nn.functional.pad
        edge_x = lookup(
            pad(self.edge_embedding(block.edges), (0, 1), value=1), block.neighbours.edge
        )
        z = pairs.diagonal.pool(pad(x, (0, 1)), "sum") + pairs.edges.pool(edge_x, "sum")
        for product in self.blocks:
            z = product(z, pairs)
        diagonal = pairs.diagonal.spread(z)
        others = pairs.by_column.pool(z, "sum") - diagonal
        return self.readout(torch.cat([diagonal, others], dim=1), block.size)
