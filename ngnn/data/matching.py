"""Finds the graphs and molecules that two data sets have in common, whatever their numbering."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ngnn.data.dataset import Dataset
from ngnn.data.graphs import Graphs

ROUNDS = 4


def molecule_keys(smiles: Sequence[str]) -> np.ndarray:
    """Return a hash of each molecule's canonical SMILES, to compare within this process."""
    from rdkit import Chem, rdBase

    from ngnn.data.chem.molecules import Unreadable, is_giant, parse

    def canonical(text: str) -> str:
        try:
            mol = parse(text)
        except Unreadable:
            return text
        return text if is_giant(mol) else str(Chem.MolToSmiles(mol))

    with rdBase.BlockLogs():
        return np.array([hash(canonical(str(text))) for text in smiles], np.int64)


def graph_keys(sets: Sequence[Graphs], labels: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Number graphs so that one of the first set and one of the second agree if isomorphic.

    Colour refinement finds the candidates. It cannot tell regular graphs apart, so an exact test
    decides among them.

    Args:
        sets: The two sets of graphs.
        labels: For each set, an integer for each node, which an isomorphism must preserve.

    Returns:
        For each set, an integer for each graph.
    """
    colours = [_refined(graphs, each) for graphs, each in zip(sets, labels, strict=True)]
    hashes = [_sums(each, graphs.node_ptr) for graphs, each in zip(sets, colours, strict=True)]
    keys = [-1 - side - 2 * np.arange(len(graphs)) for side, graphs in enumerate(sets)]
    by_bytes: dict[bytes, int] = {}
    by_hash: dict[int, list[tuple[int, Graphs, np.ndarray]]] = {}
    for side, graphs in enumerate(sets):
        for index in np.flatnonzero(np.isin(hashes[side], hashes[1 - side])):
            graph = graphs.take(np.array([index]))
            own = colours[side][graphs.node_ptr[index] : graphs.node_ptr[index + 1]]
            spelling = own.tobytes() + graph.edge_ptr.tobytes() + graph.neighbour.tobytes()
            if spelling not in by_bytes:
                seen, new = by_hash.setdefault(int(hashes[side][index]), []), len(by_bytes)
                equal = (key for key, *other in seen if _isomorphic((graph, own), other))
                by_bytes[spelling] = next(equal, new)
                if by_bytes[spelling] == new:
                    seen.append((new, graph, own))
            keys[side][index] = by_bytes[spelling]
    return keys


def node_places(old: Dataset, new: Dataset) -> np.ndarray | None:
    """Return the number in `new` of each node of `old`, or None if they are different networks.

    Nodes are matched by name, and otherwise by number. Either way, the edges must then agree.
    """
    size = len(new.graphs.degree)
    if len(old.graphs.degree) != size:
        return None
    candidates = [np.arange(size)]
    if old.node_names is not None and new.node_names is not None:
        ranks = np.argsort(np.argsort(old.node_names, kind="stable"))
        candidates.insert(0, np.argsort(new.node_names, kind="stable")[ranks])

    def edges(index: np.ndarray) -> np.ndarray:
        return np.sort(index[0] * size + index[1])

    wanted, index = edges(new.graphs.edge_index), old.graphs.edge_index
    return next((each for each in candidates if np.array_equal(edges(each[index]), wanted)), None)


def _refined(graphs: Graphs, labels: np.ndarray) -> np.ndarray:
    colours = _mixed(labels.astype(np.uint64))
    for _ in range(ROUNDS):
        colours = _mixed(_mixed(colours) + _sums(colours[graphs.neighbour], graphs.edge_ptr))
    return colours


def _mixed(x: np.ndarray) -> np.ndarray:
    """Scramble 64-bit integers as SplitMix64 does."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> np.uint64(31)


def _sums(values: np.ndarray, ptr: np.ndarray) -> np.ndarray:
    return np.diff(np.concatenate([np.zeros(1, np.uint64), values.cumsum()])[ptr])


def _isomorphic(*coloured: Sequence[Any]) -> bool:
    import networkx as nx

    both = [nx.Graph(), nx.Graph()]
    for network, (graph, colours) in zip(both, coloured, strict=True):
        network.add_nodes_from((node, {"colour": c}) for node, c in enumerate(colours.tolist()))
        network.add_edges_from(graph.edge_index.T.tolist())
    return bool(nx.vf2pp_is_isomorphic(*both, node_label="colour"))
