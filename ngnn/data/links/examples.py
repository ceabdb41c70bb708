"""One fold of a network, as a data set with a subgraph for each pair."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import psutil
from pydantic import BaseModel

from ngnn.data.dataset import Dataset
from ngnn.data.graphs import Graphs, Summary
from ngnn.data.links import heuristics
from ngnn.data.links.enclosing import Enclosing, with_labels_of
from ngnn.data.links.network import Network
from ngnn.data.links.pairs import NonEdges, edges_of, without
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings, SplitSettings

GB = 2**30
MOST_BYTES_OF_TWO_HOPS = GB
"""This does not depend on the free memory, so that a run gives the same numbers anywhere."""
TIE = 0.001
"""A smaller lead in ROC-AUC is a tie. In a sparse network, one pair would otherwise decide."""
COPIES_HELD = 4
"""So many copies of the subgraphs are held while they grow and while their classes are found."""


class Sizing(BaseModel):
    """All that a fold's model takes from its data. None of it depends on a test example."""

    enclosing: Enclosing
    summary: Summary


@dataclass(frozen=True, eq=False, kw_only=True)
class LinkExamples(Dataset):
    """The network's examples in its own order, so that its splits apply."""

    pairs: np.ndarray
    observed: Graphs
    """The network without the fold's test edges. Every subgraph is cut from this."""
    sizing: Sizing

    @classmethod
    def of(
        cls, network: Network, settings: DatasetSettings, split: SplitSettings, fold: int
    ) -> LinkExamples:
        pairs, parts = network.pairs(split, fold), network.split(split, fold)
        observed, trained = network.observed(split, fold), pairs[parts.train]
        enclosing = Enclosing(settings.hops or 2, settings.nodes_per_hop)
        if settings.hops is None:
            fits = enclosing.bytes_for(observed, trained) * len(trained) <= MOST_BYTES_OF_TWO_HOPS
            if not (fits and _degrees_matter(observed, network.side, [split.seed, fold, 2])):
                enclosing = replace(enclosing, hops=1)
        _require_room(network.name, enclosing.bytes_for(observed, trained) * len(pairs), enclosing)
        graphs = with_labels_of(enclosing.subgraphs(observed, pairs), parts.train)
        enclosing = replace(enclosing, num_labels=graphs.nodes.vocabulary[0])
        summary = graphs.summary_of(np.isin(np.arange(len(graphs)), parts.train))
        sizing = Sizing(enclosing=enclosing, summary=summary)
        common = network.name, graphs, network.y, network.targets, network.metric
        return cls(*common, pairs=pairs, observed=observed, sizing=sizing, side=network.side)

    def heuristic_scores(self, ids: np.ndarray) -> dict[str, np.ndarray]:
        """Scores these examples by each heuristic, on the observed network."""
        return heuristics.scores(self.observed, self.pairs[ids], self.side is not None)


def _degrees_matter(observed: Graphs, side: np.ndarray | None, seed: list[int]) -> bool:
    """Applies SEAL's rule for a second hop, which shows a model the degrees of the first.

    The rule holds out a further tenth of the edges, and asks whether the heuristic that weights
    paths by those degrees does at least as well as the one that only counts paths.
    """
    random, edges = np.random.RandomState(seed), edges_of(observed)
    held_out = random.permutation(edges)[: max(len(edges) // 10, 1)]
    non_edges = NonEdges(observed, side)
    others = non_edges.draw(min(len(held_out), len(non_edges)), random)
    rest = without(observed, held_out)
    high, low = (heuristics.scores(rest, pairs, side is not None) for pairs in (held_out, others))

    def area(name: str) -> float:
        below = np.sort(low[name])
        beaten = sum(below.searchsorted(high[name], side).sum() for side in ("left", "right"))
        return beaten / max(2 * len(held_out) * len(others), 1)

    plain, weighted = map(area, high)
    return weighted >= plain - TIE


def _require_room(name: str, size: float, enclosing: Enclosing) -> None:
    # Nodes are numbered in 32 bits, and each takes more than 8 bytes.
    room = min(psutil.virtual_memory().available, COPIES_HELD * 8 * 2**31)
    if COPIES_HELD * size > room:
        fewer = "lower dataset.hops, or " * (enclosing.hops > 1)
        sample = max((enclosing.nodes_per_hop or 100) // 2, 1)
        raise UserError(
            f"The {enclosing.hops}-hop subgraphs of {name} would need about "
            f"{COPIES_HELD * size / GB:,.1f} GB, and there is room for {room / GB:.1f}. To go on, "
            f"{fewer}sample them with dataset.nodes_per_hop={sample}."
        )
