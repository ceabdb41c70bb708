"""Data sets whose examples are nodes, which are numbered through all the graphs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ngnn import ragged
from ngnn.data.dataset import Dataset, NewGraphs
from ngnn.data.graphs import Graphs
from ngnn.data.tabular.text import Column

MANY_GRAPHS = 10
"""From this many on, splits and batches keep a graph's nodes together. Fewer are one network."""


def surroundings(graphs: Graphs, nodes: np.ndarray, hops: int) -> Graphs:
    """One graph, induced by all that is within `hops` of the nodes. They keep their order."""
    inside = shell = np.unique(nodes)
    for _ in range(hops):
        reached = np.unique(graphs.neighbour[ragged.gather(graphs.edge_ptr, shell)[1]])
        shell = reached[~_among(inside, reached)[1]]
        inside = np.sort(np.concatenate([inside, shell]))
    ptr, edges = ragged.gather(graphs.edge_ptr, inside)
    neighbour, kept = _among(inside, graphs.neighbour[edges])
    return Graphs(
        np.array([0, len(inside)]),
        ragged.pointers(kept)[ptr],
        neighbour[kept].astype(np.int32),
        graphs.nodes.take(inside),
        graphs.edges.take(edges[kept]),
        numbers=inside,
    )


def _among(ordered: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's place, and whether it is there. `np.isin` may fill a table of all numbers."""
    places = np.searchsorted(ordered, values)
    return places, ordered.take(places, mode="clip") == values


def apart(graphs: Graphs) -> Graphs:
    """Each node with the edges into it, for what reports features by graph."""
    return replace(graphs, node_ptr=np.arange(len(graphs.edge_ptr)))


def rows_for(new: NewGraphs, labelled: bool = True) -> NewGraphs:
    """From a row for each graph to one for each node. A graph with a problem keeps its one row.

    A node goes by its name, or its number within its graph from 0, and the graph by a further
    column. Without `labelled`, nodes that have their labels get no row, unless all do.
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
    identifiers[rows] = names_of(new)[wanted]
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


def names_of(new: NewGraphs) -> np.ndarray:
    """Of every node, in the order of the input."""
    if new.node_names and len(new.rows):
        return np.concatenate([new.node_names[row] for row in new.rows.tolist()])
    ptr = new.graphs.node_ptr
    return np.arange(ptr[-1]) - ptr[ragged.owners(ptr)]


def named(graphs: Graphs, nodes: np.ndarray, names: Sequence[str]) -> NewGraphs:
    """To predict for just these nodes, each in a row under its name."""
    return NewGraphs(graphs, np.arange(len(nodes)), list(names), {}, nodes=nodes)


def every_node(dataset: Dataset) -> NewGraphs:
    """To predict for all the nodes of a data set, labelled or not."""
    graphs = dataset.graphs
    if dataset.node_names is not None:
        return named(graphs, np.arange(len(dataset.y)), dataset.node_names.tolist())
    rows = np.arange(len(graphs))
    return rows_for(NewGraphs(graphs, rows, list(map(str, rows)), {}))
