"""Reads the pairs of nodes that a user's PyG data list for link prediction, and their split."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from ngnn import ragged
from ngnn.data.dataset import ListedPairs, Split
from ngnn.data.edge_lists import EdgeList
from ngnn.data.formats.pyg_splits import PARTS
from ngnn.data.graphs import Features
from ngnn.data.links.pairs import are_among
from ngnn.errors import UserError

LABELLED = {"edge_label_index": None, "pos_edge_label_index": True, "neg_edge_label_index": False}
"""The attributes that `RandomLinkSplit` writes, and whether their pairs are linked. None means
that `edge_label` decides."""
BY_PART = {
    f"{name}_{sign}_edge_index": (part, sign == "pos")
    for name, part in PARTS.items()
    for sign in ("pos", "neg")
}
"""The attributes that `train_test_split_edges` writes, with their part and whether linked."""
KEYS = (*LABELLED, *BY_PART, "edge_label", "pos_edge_label", "neg_edge_label")
NO_PART = -1


class PairList(NamedTuple):
    """Holds listed pairs: their ends as `[pairs, 2]`, whether each is linked, and its part."""

    ends: np.ndarray
    linked: np.ndarray
    part: np.ndarray


def has_pairs(data: Any) -> bool:
    return any(name in data for name in LABELLED)


def rows_of_graphs(parts: Mapping[int, Sequence[Any]], sizes: np.ndarray) -> Iterator[PairList]:
    """Yield the pairs that the graphs of each part list. All parts must have the same nodes."""
    for part, graphs in parts.items():
        same_nodes = [data.num_nodes for data in graphs] == sizes.tolist()
        if part != NO_PART and not (same_nodes and all(map(has_pairs, graphs))):
            raise UserError(
                "For links, the parts of a split must be the same graphs, each with its own "
                "edge_label_index, as RandomLinkSplit gives them."
            )
        for data, start, size in zip(graphs, ragged.pointers(sizes), sizes, strict=False):
            named = {name: (part, linked) for name, linked in LABELLED.items()} | BY_PART
            for name, (its_part, linked) in named.items():
                if name in data:
                    labels = data.get("edge_label", True) if linked is None else linked
                    rows = _rows(name, data[name], labels, its_part, size)
                    yield rows._replace(ends=rows.ends + start)


def rows_of_edge_split(split: Mapping[str, Any], sizes: np.ndarray) -> Iterator[PairList]:
    """Yield the pairs of an OGB-style `get_edge_split()`."""
    for name, given in split.items():
        if len(sizes) > 1 or not isinstance(given, Mapping) or "edge" not in given:
            raise UserError(
                "get_edge_split() must split one graph, and give each part as a dict with edge "
                "and perhaps edge_neg, in the shape [pairs, 2]."
            )
        for key in sorted(given.keys() & {"edge", "edge_neg"}):
            ends = torch.as_tensor(given[key]).transpose(0, -1)
            what = f"The transposed {key} of {name}"
            yield _rows(what, ends, key == "edge", PARTS[name], sizes[0])


def with_pairs(
    listed: EdgeList, found: Sequence[PairList]
) -> tuple[EdgeList, ListedPairs, list[str]]:
    """Return the edges extended by the linked pairs, the distinct pairs, and remarks to log."""
    ends, linked, part = map(np.concatenate, zip(*found, strict=True))
    if (part == NO_PART).any() and (part != NO_PART).any():
        raise UserError(
            "The graphs list pairs both in edge_label_index and in a split of the edges. Keep one."
        )
    total, remarks = int(listed.num_nodes.sum()), []
    edges = np.concatenate([listed.edge_index.T, ends[linked]])
    if (wrong := ~linked & np.isin(ends @ [total, 1], edges @ [total, 1])).any():
        raise UserError(
            f"The pair {ends[wrong][0].tolist()} is listed as having no edge, but also as an edge."
        )
    # Links have no direction, so a pair counts once: in the last part that lists it either way.
    key = np.sort(ends) @ [total, 1]
    usable = (ends[:, 0] != ends[:, 1]) & (linked | ~are_among(ends, edges))
    order = np.flatnonzero(usable)[np.argsort(-part[usable], kind="stable")]
    kept = np.sort(order[np.unique(key[order], return_index=True)[1]])
    if left_out := len(ends) - len(kept):
        remarks.append(
            f"Links have no direction, so {left_out:,} of the {len(ends):,} listed pairs are left "
            "out: repeats, self-loops, and non-edges whose reverse is an edge. A pair that is in "
            "two parts stays in the later of train, valid and test."
        )
    ends, linked, part = ends[kept], linked[kept], part[kept]
    split = Split(*(np.flatnonzero(part == i) for i in range(3))) if (part >= 0).any() else None
    return _with_edges(listed, ends[linked]), ListedPairs(ends, linked, split), remarks


def _rows(name: str, given: Any, labels: Any, part: int, num_nodes: int) -> PairList:
    ends, labels = (torch.as_tensor(each).numpy(force=True) for each in (given, labels))
    valid = ends.ndim == 2 and len(ends) == 2 and ends.dtype.kind in "iu"
    if not valid or ((ends < 0) | (ends >= num_nodes)).any():
        raise UserError(
            f"{name} must hold node numbers from 0 to {num_nodes - 1}, in the shape [2, pairs]."
        )
    count = ends.shape[1]
    if (labels.ndim and labels.size != count) or not np.isin(labels, (0, 1)).all():
        raise UserError(
            f"edge_label must be 1 (an edge) or 0 (none) for each of the {count} pairs in {name}. "
            "Classes and values of edges cannot be predicted."
        )
    linked = np.broadcast_to(labels.ravel(), count).astype(bool)
    return PairList(ends.T.astype(np.int64), linked, np.full(count, part))


def _with_edges(listed: EdgeList, pairs: np.ndarray) -> EdgeList:
    """Add the pairs that are not edges yet, both ways unless the graph has one-way edges."""
    new = pairs[~are_among(pairs, listed.edge_index.T)]
    if not len(new):
        return listed
    if listed.edges.columns:
        raise UserError(
            f"{len(new):,} linked pairs are not in edge_index, so they have no edge features. "
            "Leave out dataset.edge_features, or give a graph that holds all the edges."
        )
    added = [new.T] if "one_way" in listed.forms else [new.T, new.T[::-1]]
    edge_index = np.hstack([listed.edge_index, *added])
    return replace(listed, edge_index=edge_index, edges=Features.of(edge_index.shape[1]))
