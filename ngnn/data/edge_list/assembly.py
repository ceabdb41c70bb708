"""Builds graphs from named nodes and their columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ngnn.data import unseen
from ngnn.data.account import counted
from ngnn.data.edge_list.attributes import Attribute, features
from ngnn.data.edge_list.roster import Roster
from ngnn.data.edge_lists import EdgeList
from ngnn.data.graphs import Features, Graphs
from ngnn.errors import UserError


def graphs_of(
    roster: Roster,
    of_nodes: Sequence[Attribute],
    of_edges: Sequence[Attribute],
    encoding: Mapping[str, Any],
) -> tuple[Graphs, dict[int, str]]:
    """Returns the graphs, and a message for each node with a category that the encoding lacks."""
    sizes, directed = np.array(list(roster.sizes.values())), encoding["read_as"]["directed"]
    for attribute in of_edges:
        if attribute.categories is None and attribute.gaps.any():
            place = attribute.column.place(int(attribute.gaps.argmax()))
            raise UserError(f"{place}: this edge has no {attribute.column.name!r}. Fill it in.")
    (nodes, odd_nodes), (edges, odd_edges) = (
        features(own, encoding[f"{of}_columns"], rows, encoding.get(f"{of}_stand_ins", ()))
        for of, own, rows in (
            ("node", of_nodes, len(roster.keys)),
            ("edge", of_edges, roster.ends.shape[1]),
        )
    )
    ends, edges = _merged(roster, edges, directed)
    listed = EdgeList(sizes, ends, nodes, edges, directed).without_loops()
    return listed.graphs(["one_way"] * directed), unseen.at_nodes(odd_nodes, odd_edges, roster.ends)


def describe(roster: Roster, graphs: Graphs) -> list[str]:
    """Returns a remark on each file, and one on what they hold."""
    said = [counted(len(graphs), "graph")] * bool(roster.edges.graph)
    said += [counted(len(roster.keys), "node"), counted(len(graphs.neighbour) // 2, "edge")]
    loops = int((roster.ends[0] == roster.ends[1]).sum())
    repeats = roster.ends.shape[1] - loops - len(graphs.neighbour) // 2
    said += [f"{counted(loops, 'self-loop')} dropped"] * bool(loops)
    said += [f"{counted(repeats, 'row')} with the nodes of an earlier one"] * bool(repeats)
    return [*(each.remark for each in (roster.edges, roster.table) if each), ", ".join(said)]


def _merged(roster: Roster, edges: Features, directed: bool) -> tuple[np.ndarray, Features]:
    """Lists each edge once, with the mean of its rows' values."""
    ends = roster.ends if directed else np.sort(roster.ends, axis=0)
    pairs = ends[0] * len(roster.keys) + ends[1]
    _, first, same = np.unique(pairs, return_index=True, return_inverse=True)
    for row in np.flatnonzero((edges.codes != edges.codes[first][same]).any(axis=1))[:1]:
        column = roster.edges.names[0]
        raise UserError(
            f"{column.place(row)}: this edge is also in {column.counting} "
            f"{column.lines[first[same[row]]]}, with another category. Keep one of the rows."
        )
    sums = np.zeros((len(first), edges.values.shape[1]))
    np.add.at(sums, same, edges.values)
    # Weights span orders of magnitude. This tames them, and needs no statistic of any fold.
    values = np.arcsinh(sums / np.bincount(same)[:, None]).astype(np.float32)
    return ends[:, first], replace(edges.take(first), values=values)
