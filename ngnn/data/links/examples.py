"""Builds one fold of a link prediction task as a data set with a subgraph for each pair."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import psutil
from pydantic import BaseModel

from ngnn.data.dataset import Dataset
from ngnn.data.graphs import Graphs, Summary
from ngnn.data.links import heuristics
from ngnn.data.links.enclosing import Enclosing, clip_labels
from ngnn.data.links.network import Network
from ngnn.data.links.pairs import NonEdges, edges_of, without
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings, SplitSettings

GB = 2**30
MOST_BYTES_OF_TWO_HOPS = GB
"""The default is one hop if the training pairs' two-hop subgraphs would be larger than this.

The limit is fixed, not taken from the free memory, so that results are the same on any machine.
"""
TIE = 0.001
"""ROC-AUCs this close are tied. In a sparse network, one pair would otherwise decide."""
COPIES_HELD = 4
"""Peak memory, during extraction and colour refinement, as a multiple of the subgraphs' size."""


class Sizing(BaseModel):
    """Holds the settings that a fold's model derives from its data, never from test examples."""

    enclosing: Enclosing
    summary: Summary


@dataclass(frozen=True, eq=False, kw_only=True)
class LinkExamples(Dataset):
    """Holds the enclosing subgraphs of a fold's pairs, in the order of the network's examples.

    The network's splits therefore index this data set too.
    """

    pairs: np.ndarray
    observed: Graphs
    """The network without the fold's test edges. Every subgraph is extracted from it."""
    sizing: Sizing

    @classmethod
    def of(
        cls, network: Network, settings: DatasetSettings, split: SplitSettings, fold: int
    ) -> LinkExamples:
        """Extract a fold's subgraphs, choosing one or two hops unless `dataset.hops` is set."""
        pairs, parts = network.pairs(split, fold), network.split(split, fold)
        observed, trained = network.observed(split, fold), pairs[parts.train]
        enclosing = Enclosing(settings.hops or 2, settings.nodes_per_hop)
        if settings.hops is None:
            fits = enclosing.bytes_for(observed, trained) * len(trained) <= MOST_BYTES_OF_TWO_HOPS
            if not (fits and _second_hop_helps(observed, network.side, [split.seed, fold, 2])):
                enclosing = replace(enclosing, hops=1)
        size = enclosing.bytes_for(observed, trained) * len(pairs)
        _require_memory(network.name, size, enclosing)
        graphs = clip_labels(enclosing.subgraphs(observed, pairs), parts.train)
        enclosing = replace(enclosing, num_labels=graphs.nodes.vocabulary[0])
        summary = graphs.summary_of(np.isin(np.arange(len(graphs)), parts.train))
        sizing = Sizing(enclosing=enclosing, summary=summary)
        common = network.name, graphs, network.y, network.targets, network.metric
        return cls(*common, pairs=pairs, observed=observed, sizing=sizing, side=network.side)

    def heuristic_scores(self, ids: np.ndarray) -> dict[str, np.ndarray]:
        """Score these examples with each heuristic, on the observed network."""
        return heuristics.scores(self.observed, self.pairs[ids], self.side is not None)


def _second_hop_helps(observed: Graphs, side: np.ndarray | None, seed: list[int]) -> bool:
    """Apply SEAL's rule for choosing two hops over one.

    The rule holds out a further tenth of the edges. If the degree-weighted heuristic (Adamic-Adar)
    ranks them at least as well as the plain count (common neighbours), the neighbours' degrees
    matter, and a model needs the second hop to see them.
    """
    random, edges = np.random.RandomState(seed), edges_of(observed)
    held_out = random.permutation(edges)[: max(len(edges) // 10, 1)]
    non_edges = NonEdges(observed, side)
    others = non_edges.draw(min(len(held_out), len(non_edges)), random)
    rest = without(observed, held_out)
    positive, negative = (heuristics.scores(rest, p, side is not None) for p in (held_out, others))

    def roc_auc(name: str) -> float:
        below = np.sort(negative[name])
        beaten = sum(below.searchsorted(positive[name], side).sum() for side in ("left", "right"))
        return beaten / max(2 * len(held_out) * len(others), 1)

    plain, weighted = map(roc_auc, positive)
    return weighted >= plain - TIE


def _require_memory(name: str, size: float, enclosing: Enclosing) -> None:
    # Nodes are numbered in 32 bits, and each takes more than 8 bytes.
    available = min(psutil.virtual_memory().available, COPIES_HELD * 8 * 2**31)
    if COPIES_HELD * size > available:
        fewer = "lower dataset.hops, or " * (enclosing.hops > 1)
        sample = max((enclosing.nodes_per_hop or 100) // 2, 1)
        raise UserError(
            f"The {enclosing.hops}-hop subgraphs of {name} would need about "
            f"{COPIES_HELD * size / GB:,.1f} GB, but only {available / GB:.1f} GB can be used. To "
            f"shrink them, {fewer}sample nodes with dataset.nodes_per_hop={sample}."
        )
