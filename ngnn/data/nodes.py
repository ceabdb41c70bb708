"""Data sets whose examples are nodes, which are numbered through all the graphs."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ngnn import ragged
from ngnn.data.dataset import Dataset, NewGraphs
from ngnn.data.graphs import Graphs
from ngnn.data.text import Column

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


def rows_for(new: NewGraphs) -> NewGraphs:
    """From a row for each graph to one for each node. A graph with a problem keeps its one row.

    A node is named by its number within its graph, from 0, and the graph by a further column.
    """
    sizes = np.ones(len(new.identifiers), np.int64)
    sizes[new.rows] = new.graphs.num_nodes
    ptr = ragged.pointers(sizes)
    owner = ragged.owners(ptr)
    names = list(map(str, range(sizes.max())))
    identifiers = [names[number] for number in np.arange(len(owner)) - ptr[owner]]
    for row in new.problems:
        identifiers[ptr[row]] = ""
    graph = Column(Path(), "graph", [new.identifiers[row] for row in owner], [])
    return NewGraphs(
        new.graphs,
        ragged.gather(ptr, new.rows)[1],
        identifiers,
        {int(ptr[row]): problem for row, problem in new.problems.items()},
        [graph] if len(sizes) > 1 else [],
        nodes=new.nodes_as_given(),
    )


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
