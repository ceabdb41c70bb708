"""Builds `Graphs` from a network's numbered nodes and its feature columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ngnn.data import unseen
from ngnn.data.account import counted
from ngnn.data.edge_list.attributes import Attribute, features
from ngnn.data.edge_list.node_index import NodeIndex
from ngnn.data.edge_lists import EdgeList
from ngnn.data.encoding import EdgeListEncoding
from ngnn.data.graphs import Features, Graphs
from ngnn.errors import UserError


def build_graphs(
    index: NodeIndex,
    of_nodes: Sequence[Attribute],
    of_edges: Sequence[Attribute],
    encoding: EdgeListEncoding,
) -> tuple[Graphs, dict[int, str]]:
    """Return the graphs, and a message for each node with a category not seen in training."""
    sizes, directed = np.array(list(index.sizes.values())), encoding.read_as.directed
    for attribute in of_edges:
        if attribute.categories is None and attribute.gaps.any():
            place = attribute.column.place(int(attribute.gaps.argmax()))
            raise UserError(f"{place}: this edge has no {attribute.column.name!r}. Fill it in.")
    nodes, unseen_nodes = features(
        of_nodes, encoding.node_columns, len(index.keys), encoding.node_stand_ins or ()
    )
    edges, unseen_edges = features(
        of_edges, encoding.edge_columns, index.ends.shape[1], encoding.edge_stand_ins or ()
    )
    ends, edges = _merge_rows(index, edges, directed)
    listed = EdgeList(sizes, ends, nodes, edges, directed).without_loops()
    problems = unseen.at_nodes(unseen_nodes, unseen_edges, index.ends)
    return listed.graphs(["one_way"] * directed), problems


def describe(index: NodeIndex, graphs: Graphs) -> list[str]:
    """Return a line on how each file was read, and one that counts the nodes and edges."""
    parts = [counted(len(graphs), "graph")] * bool(index.edges.graph)
    parts += [counted(len(index.keys), "node"), counted(len(graphs.neighbour) // 2, "edge")]
    loops = int((index.ends[0] == index.ends[1]).sum())
    repeats = index.ends.shape[1] - loops - len(graphs.neighbour) // 2
    parts += [f"{counted(loops, 'self-loop')} dropped"] * bool(loops)
    parts += [f"{counted(repeats, 'row')} repeating an earlier edge"] * bool(repeats)
    return [*(each.remark for each in (index.edges, index.table) if each), ", ".join(parts)]


def _merge_rows(index: NodeIndex, edges: Features, directed: bool) -> tuple[np.ndarray, Features]:
    """Merge the rows that repeat an edge, averaging their numeric features."""
    ends = index.ends if directed else np.sort(index.ends, axis=0)
    pairs = ends[0] * len(index.keys) + ends[1]
    _, first, same = np.unique(pairs, return_index=True, return_inverse=True)
    for row in np.flatnonzero((edges.codes != edges.codes[first][same]).any(axis=1))[:1]:
        column = index.edges.names[0]
        raise UserError(
            f"{column.place(row)}: this edge is also in {column.counting} "
            f"{column.lines[first[same[row]]]}, with another category. Keep one of the rows."
        )
    sums = np.zeros((len(first), edges.values.shape[1]))
    np.add.at(sums, same, edges.values)
    # Weights span orders of magnitude. arcsinh compresses them without any training statistics.
    values = np.arcsinh(sums / np.bincount(same)[:, None]).astype(np.float32)
    return ends[:, first], replace(edges.take(first), values=values)
