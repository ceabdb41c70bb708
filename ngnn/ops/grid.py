"""Views of an aligned, node-based bag as a grid: subgraphs are its rows, nodes its columns."""

import numpy as np
import torch
from torch import Tensor

from ngnn import ragged
from ngnn.ops.bag import Bag
from ngnn.ops.blocks import Block
from ngnn.ops.sparse import Relation


def _cell(bag: Bag, root: np.ndarray, node: np.ndarray) -> np.ndarray:
    """The copy of `node` in the subgraph of `root`; negative if that subgraph was not drawn."""
    copies = bag.copies
    shift = np.full(bag.num_nodes, -len(copies) - bag.num_nodes)
    shift[bag.root_nodes] = copies.ptr[:-1] - copies.node[copies.ptr[:-1]]
    return shift[root] + node


def _root_of_copy(bag: Bag) -> np.ndarray:
    return np.repeat(bag.root_nodes, bag.copies.sizes)


def transposed(bag: Bag) -> Relation:
    """From each copy (s, v) to (v, s)."""
    other = _cell(bag, bag.copies.node, _root_of_copy(bag))
    return bag.place.relation(ragged.pointers(other >= 0), other[other >= 0])


def vertical(bag: Bag) -> Block:
    """The block in which the neighbours of (s, v) are the (u, v) with u next to s in the graph."""
    graphs = bag.draw.graphs
    ptr, edge = ragged.gather(graphs.edge_ptr, _root_of_copy(bag))
    other = _cell(bag, graphs.neighbour[edge], np.repeat(bag.copies.node, np.diff(ptr)))
    drawn = other >= 0
    return bag.block_of(ragged.pointers(drawn)[ptr], other[drawn], edge[drawn])


def summed_adjacency(bag: Bag) -> Block:
    """The block on the original nodes that has an edge as often as the subgraphs have it."""
    block, before, after = bag.block(0), bag.rows(0), bag.rows(1)
    entries = block.neighbours
    target, order = after.by_node.index[entries.target].sort(stable=True)
    nodes = torch.arange(bag.num_nodes + 1, dtype=target.dtype, device=target.device)

    def ordered(values: Tensor | None) -> Tensor | None:
        return None if values is None else values[order]

    neighbours = Relation(
        torch.searchsorted(target, nodes),
        before.by_node.index[entries.source[order]],
        ordered(block.entry_size),
        ordered(entries.edge),
    )
    return Block(neighbours, block.edges)
