"""Categories of nodes and edges that a model never trained on. Their embeddings are untrained."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ngnn import ragged
from ngnn.data.dataset import Dataset, NewGraphs
from ngnn.data.graphs import Features, Graphs
from ngnn.data.tabular.text import some

log = logging.getLogger(__name__)

Categories = dict[str, list[list[int]]]
"""For `node` and for `edge`, the codes in each categorical column."""


def trained_on(dataset: Dataset, ids: np.ndarray) -> Categories:
    """Those of the training graphs `ids`. A graph without any label teaches nothing."""
    graphs = dataset.graphs
    chosen = np.isin(np.arange(len(dataset.y)), ids) & ~np.isnan(dataset.y).all(axis=1)
    if dataset.level == "node":  # the other nodes of its graph may be a node's input
        chosen = np.logical_or.reduceat(chosen, graphs.node_ptr[:-1])
    found = {}
    for of, (codes, ptr) in _codes(graphs).items():
        rows = np.repeat(chosen, np.diff(ptr))
        found[of] = [np.flatnonzero(np.bincount(column[rows])).tolist() for column in codes.T]
    return found


def find(
    graphs: Graphs, seen: Sequence[Categories], encoding: Mapping[str, Any]
) -> dict[int, list[str]]:
    """The graphs with categories that none of `seen` has, each with their names."""
    found: dict[int, list[str]] = {}
    for of, (codes, ptr) in _codes(graphs).items():
        owner = ragged.owners(ptr)
        for column, own in enumerate(codes.T):
            rows = ~np.isin(own, [code for each in seen for code in each[of][column]])
            for graph, code in np.unique([owner[rows], own[rows]], axis=1).T.tolist():
                found.setdefault(graph, []).append(_name(encoding, of, column, code))
    return found


def stand_ins(nodes: Features, edges: Features) -> dict[str, Any]:
    """The part of an encoding that names each column's commonest code. Models of nodes have it."""
    return {
        f"{of}_stand_ins": [
            int(np.bincount(column, minlength=1).argmax()) for column in own.codes.T
        ]
        for of, own in (("node", nodes), ("edge", edges))
    }


def with_unknown(
    new: NewGraphs, reasons: Mapping[int, str], encoding: Mapping[str, Any]
) -> NewGraphs:
    """`reasons` has the nodes with a category that the encoding lacks, their own or an edge's.

    Their graphs are set aside, unless the encoding has stand-ins: one node must not cost all the
    others their predictions.
    """
    ptr, by_graph = new.graphs.node_ptr, dict[int, dict[int, str]]()
    for node, reason in reasons.items():
        graph = int(ptr.searchsorted(node, side="right")) - 1
        by_graph.setdefault(graph, {})[int(node - ptr[graph])] = reason
    if "node_stand_ins" not in encoding:
        return new.without({graph: next(iter(own.values())) for graph, own in by_graph.items()})
    if reasons:
        log.warning(
            "The commonest category stands in for each of these, which also sways the predictions "
            f"of nodes nearby:\n{some(dict.fromkeys(reasons.values()))}"
        )
    return replace(new, guessed={int(new.rows[graph]): own for graph, own in by_graph.items()})


def at_nodes(
    of_nodes: Mapping[int, str], of_edges: Mapping[int, str], ends: np.ndarray
) -> dict[int, str]:
    """Each node's own reason, or else that of its first edge with one."""
    reasons = dict(sorted(of_nodes.items()))
    for edge, reason in sorted(of_edges.items()):
        for node in ends[:, edge].tolist():
            reasons.setdefault(node, reason)
    return reasons


def _codes(graphs: Graphs) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The codes, and where each graph's rows of them start."""
    return {
        "node": (graphs.nodes.codes, graphs.node_ptr),
        "edge": (graphs.edges.codes, graphs.edge_ptr[graphs.node_ptr]),
    }


def _name(encoding: Mapping[str, Any], of: str, column: int, code: int) -> str:
    if encoding["format"] == "smiles":
        from ngnn.data.chem.molecules import category_name

        return category_name(of, column, code, encoding.get("cip", False))
    if encoding["format"] == "edges":
        name, known = [each for each in encoding[f"{of}_columns"].items() if each[1]][column]
        return f"{name} {known[code] or 'empty'}"
    labels = encoding[f"{of}_labels"]
    place = f" in column {column + 1}" if labels[1:] else ""
    return f"{of} label {labels[column][code]}{place}"
