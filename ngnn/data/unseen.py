"""Finds categories of nodes and edges that training never saw, whose embeddings are untrained."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ngnn import ragged
from ngnn.data.dataset import Dataset, NewGraphs
from ngnn.data.encoding import EdgeListEncoding, FeatureEncoding, SmilesEncoding, TuEncoding
from ngnn.data.graphs import Features, Graphs
from ngnn.data.tabular.text import list_first

log = logging.getLogger(__name__)

SeenCodes = dict[str, list[list[int]]]
"""Maps `node` and `edge` to the codes that occur in each categorical column."""


def trained_on(dataset: Dataset, ids: np.ndarray) -> SeenCodes:
    """Return the categories in the training examples `ids`, ignoring those without any label."""
    graphs = dataset.graphs
    chosen = np.isin(np.arange(len(dataset.y)), ids) & ~np.isnan(dataset.y).all(axis=1)
    if dataset.level == "node":  # a labelled node's input may include any node of its graph
        chosen = np.logical_or.reduceat(chosen, graphs.node_ptr[:-1])
    found = {}
    for of, (codes, ptr) in _codes(graphs).items():
        rows = np.repeat(chosen, np.diff(ptr))
        found[of] = [np.flatnonzero(np.bincount(column[rows])).tolist() for column in codes.T]
    return found


def find(
    graphs: Graphs, seen: Sequence[SeenCodes], encoding: FeatureEncoding
) -> dict[int, list[str]]:
    """Return, by graph, the names of its categories that occur in none of `seen`."""
    found: dict[int, list[str]] = {}
    for of, (codes, ptr) in _codes(graphs).items():
        owner = ragged.owners(ptr)
        for column, own in enumerate(codes.T):
            rows = ~np.isin(own, [code for each in seen for code in each[of][column]])
            for graph, code in np.unique([owner[rows], own[rows]], axis=1).T.tolist():
                found.setdefault(graph, []).append(_name(encoding, of, column, code))
    return found


def stand_ins(nodes: Features, edges: Features) -> dict[str, list[int]]:
    """Return each column's commonest code, as fields for the encoding of a model of nodes."""
    node, edge = (
        [int(np.bincount(column, minlength=1).argmax()) for column in features.codes.T]
        for features in (nodes, edges)
    )
    return {"node_stand_ins": node, "edge_stand_ins": edge}


def with_unknown(
    new: NewGraphs, reasons: Mapping[int, str], encoding: TuEncoding | EdgeListEncoding
) -> NewGraphs:
    """Handle the nodes in `reasons`, which have an unknown category or an edge with one.

    A model of graphs leaves their graphs out. A model of nodes uses the encoding's stand-ins and
    warns, so that the other nodes of the graph still get predictions.
    """
    ptr, by_graph = new.graphs.node_ptr, dict[int, dict[int, str]]()
    for node, reason in reasons.items():
        graph = int(ptr.searchsorted(node, side="right")) - 1
        by_graph.setdefault(graph, {})[int(node - ptr[graph])] = reason
    if encoding.node_stand_ins is None:
        return new.without({graph: next(iter(own.values())) for graph, own in by_graph.items()})
    if reasons:
        log.warning(
            "The commonest category stands in for each of these, which also affects the "
            f"predictions of nearby nodes:\n{list_first(dict.fromkeys(reasons.values()))}"
        )
    return replace(new, guessed={int(new.rows[graph]): own for graph, own in by_graph.items()})


def at_nodes(
    of_nodes: Mapping[int, str], of_edges: Mapping[int, str], ends: np.ndarray
) -> dict[int, str]:
    """Merge the messages of nodes and edges by node. A node's own message comes first."""
    reasons = dict(sorted(of_nodes.items()))
    for edge, reason in sorted(of_edges.items()):
        for node in ends[:, edge].tolist():
            reasons.setdefault(node, reason)
    return reasons


def _codes(graphs: Graphs) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the codes of nodes and of edges, each with the offsets at which the graphs start."""
    return {
        "node": (graphs.nodes.codes, graphs.node_ptr),
        "edge": (graphs.edges.codes, graphs.edge_ptr[graphs.node_ptr]),
    }


def _name(encoding: FeatureEncoding, of: str, column: int, code: int) -> str:
    if isinstance(encoding, SmilesEncoding):
        from ngnn.data.chem.molecules import category_name

        return category_name(of, column, code, encoding.cip)
    if isinstance(encoding, EdgeListEncoding):
        columns = encoding.node_columns if of == "node" else encoding.edge_columns
        name, known = [(name, known) for name, known in columns.items() if known][column]
        return f"{name} {known[code] or 'empty'}"
    assert isinstance(encoding, TuEncoding)
    labels = encoding.columns(of).labels
    place = f" in column {column + 1}" if labels[1:] else ""
    return f"{of} label {labels[column][code]}{place}"
