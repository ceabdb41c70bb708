"""Helpers for data sets whose examples are nodes, numbered consecutively across all graphs."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ngnn import ragged
from ngnn.data.dataset import Dataset, NewGraphs
from ngnn.data.edge_lists import find_sorted
from ngnn.data.graphs import Graphs
from ngnn.data.tabular.text import Column

MANY_GRAPHS = 10
"""The number of graphs from which splits and batches keep each graph's nodes together. Fewer
graphs are treated as one network."""


def surroundings(graphs: Graphs, nodes: np.ndarray, hops: int) -> Graphs:
    """Return the subgraph induced by all nodes within `hops` of `nodes`, keeping their order."""
    inside = shell = np.unique(nodes)
    for _ in range(hops):
        reached = np.unique(graphs.neighbour[ragged.gather(graphs.edge_ptr, shell)[1]])
        shell = reached[~find_sorted(inside, reached)[1]]
        inside = np.sort(np.concatenate([inside, shell]))
    ptr, edges = ragged.gather(graphs.edge_ptr, inside)
    neighbour, kept = find_sorted(inside, graphs.neighbour[edges])
    return Graphs(
        np.array([0, len(inside)]),
        ragged.pointers(kept)[ptr],
        neighbour[kept].astype(np.int32),
        graphs.nodes.take(inside),
        graphs.edges.take(edges[kept]),
        numbers=inside,
    )


def one_graph_per_node(graphs: Graphs) -> Graphs:
    """Treat each node and its incoming edges as a graph, so that per-graph checks find nodes."""
    return replace(graphs, node_ptr=np.arange(len(graphs.edge_ptr)))


def one_row_per_node(new: NewGraphs, labelled: bool = True) -> NewGraphs:
    """Expand each graph's row into one row per node. A graph with a problem keeps its single row.

    A node is identified by its name, or else by its index in its graph. A further column names the
    graph. If `labelled` is false, nodes that already have labels are left out, unless all have
    them.
    """
    wanted = np.ones(new.graphs.node_ptr[-1], bool)
    if new.labelled and len(new.rows) and not labelled:
        lacking = ~np.concatenate([new.labelled[row] for row in new.rows.tolist()])
        wanted = lacking if lacking.any() else wanted
    graph = ragged.owners(new.graphs.node_ptr)[wanted]
    sizes = np.ones(len(new.identifiers), np.int64)
    sizes[new.rows] = np.bincount(graph, minlength=len(new.rows))
    ptr = ragged.pointers(sizes)
    rows, identifiers = ragged.gather(ptr, new.rows)[1], np.full(ptr[-1], "", object)
    identifiers[rows] = node_names(new)[wanted]
    owners = Column(Path(), "graph", [new.identifiers[row] for row in ragged.owners(ptr)], [])
    start = dict(zip(new.rows.tolist(), new.graphs.node_ptr, strict=False))
    place = ragged.pointers(wanted)
    guessed = {
        int(rows[place[start[row] + node]]): {0: reason}
        for row, reasons in new.guessed.items()
        for node, reason in reasons.items()
        if row in start and wanted[start[row] + node]
    }
    return NewGraphs(
        new.graphs,
        rows,
        list(map(str, identifiers)),
        {int(ptr[row]): problem for row, problem in new.problems.items()},
        [owners] if len(sizes) > 1 or new.graphs_named else [],
        guessed=guessed,
        nodes=new.nodes_as_given()[wanted],
    )


def node_names(new: NewGraphs) -> np.ndarray:
    """Return each node's name, or else its index in its graph, in the order of the input."""
    if new.node_names and len(new.rows):
        return np.concatenate([new.node_names[row] for row in new.rows.tolist()])
    ptr = new.graphs.node_ptr
    return np.arange(ptr[-1]) - ptr[ragged.owners(ptr)]


def every_node(dataset: Dataset) -> NewGraphs:
    """Build the input that predicts for all nodes of a data set, labelled or not."""
    graphs = dataset.graphs
    if dataset.node_names is not None:
        nodes = np.arange(len(dataset.y))
        return NewGraphs(graphs, nodes, dataset.node_names.tolist(), {}, nodes=nodes)
    rows = np.arange(len(graphs))
    return one_row_per_node(NewGraphs(graphs, rows, list(map(str, rows)), {}))
