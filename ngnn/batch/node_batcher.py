"""Batches whose examples are nodes."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ngnn import ragged
from ngnn.bags import Reads, Tie
from ngnn.bags.copies import Copies
from ngnn.bags.extraction import Extraction, Slots
from ngnn.bags.store import ChosenSubgraphs
from ngnn.batch import refusals
from ngnn.batch.batcher import Batcher
from ngnn.batch.memory import more_memory
from ngnn.batch.packing import Unpackable
from ngnn.batch.planning import BATCHES_TRIED, MOST_COPIES, Load, Needs
from ngnn.batch.writer import Placement
from ngnn.data.graphs import Graphs
from ngnn.data.nodes import MANY_GRAPHS, surroundings
from ngnn.errors import UserError

log = logging.getLogger(__name__)

LARGEST_BATCHED_GRAPH = 1_000
"""If any graph has more nodes than this, a batch is a set of roots instead of whole graphs."""
MOST_COPIES_IN_EVERY_STEP = 2_000_000
"""The most copies in one graph's bag, for a model that computes the whole bag in every step."""
BY_ROOTS = (
    "To compute only the subgraphs of each batch's nodes, use aggregation=nested or id_gnn with "
    "policy=ego, and no virtual node or outer layers."
)


class NodeBatcher(Batcher):
    """Builds batches for predictions on nodes.

    Many small graphs are batched whole. Otherwise a batch is a set of roots.

    A `local` model reads only a node's own subgraphs, so no others are computed. If those lie
    within some hops of their roots, that part of the graph is cut out first, and the rest of the
    work does not depend on the size of the graph. `method` names the model in error messages.
    """

    def __init__(
        self,
        graphs: Graphs,
        extraction: Extraction,
        needs: Needs,
        place: Placement,
        *,
        local: bool,
        method: str,
        **settings: Any,
    ) -> None:
        policy, self.method = extraction.policy, method
        self.reach = None if extraction.aligned else policy.reach
        if policy.plain:  # the outermost nodes need their own neighbours for their true degrees
            self.reach = needs.depth + ("degree" in needs.reads.labels)
        self.local = local and (policy.roots_every_node or policy.plain)
        if not policy.roots_every_node:  # a node's state is the mean of all its copies
            tie = Reads(tie=Tie.COPY if policy.plain else Tie.NODE)
            needs = replace(needs, reads=needs.reads | tie, independent=False)
        super().__init__(graphs, extraction, needs, place, **settings)
        self.by_roots = len(graphs) < MANY_GRAPHS or graphs.num_nodes.max() > LARGEST_BATCHED_GRAPH
        self.item_of = None if self.by_roots else ragged.owners(graphs.node_ptr)

    @property
    def item_sizes(self) -> np.ndarray:
        return self.store.graphs.degree if self.by_roots else super().item_sizes

    def examples_of(self, items: np.ndarray) -> np.ndarray:
        return items if self.by_roots else ragged.gather(self.store.graphs.node_ptr, items)[1]

    def examples_in(self, items: int) -> int:
        mean_nodes = self.store.graphs.summary.mean_nodes
        if not self.by_roots:
            return round(items * mean_nodes)
        return items if self.local else max(items, round(mean_nodes))

    def choose(self, ids: np.ndarray, seed: int = 0) -> ChosenSubgraphs:
        store, policy = self.store, self.store.extraction.policy
        owner = np.searchsorted(store.graphs.node_ptr, ids, side="right") - 1
        if self.by_roots and self.local and self.reach is not None:
            part = surroundings(store.graphs, ids, self.reach)
            slots = Slots.of(policy.count(Copies.of(part)))
            chosen = ChosenSubgraphs(owner[:1], part, slots, seed, policy, cut_out=True)
            assert part.numbers is not None
            examples = np.searchsorted(part.numbers, ids)
        else:
            present, rank = np.unique(owner, return_inverse=True)
            chosen = store.choose(present, seed=seed)
            examples = ids - store.graphs.node_ptr[owner] + chosen.graphs.node_ptr[rank]
        if self.local and policy.roots_every_node:
            assert chosen.root_nodes is not None
            chosen = replace(chosen, slots=chosen.slots[np.isin(chosen.root_nodes, examples)])
        return replace(chosen, examples=examples)

    def prepare(self, cache_dir: Path | None, originals: int | None = None) -> None:
        """Find all classes now, unless each batch of roots needs only its own."""
        if self.by_roots and self.local:
            self._check_largest(training=False)
        else:
            super().prepare(cache_dir, originals)

    def packed(self, ids: np.ndarray, cache_dir: Path | None) -> Batcher:
        raise Unpackable("the examples are nodes")

    def require_room(self, batches: Iterable[np.ndarray], batch_size: int) -> None:
        for ids in islice(batches, BATCHES_TRIED):
            self._plan_pieces(self.choose(ids), True, self._shared_depth(training=True))

    def too_large(self, share: bool = True) -> dict[int, str]:
        store, depth = self.store, self._shared_depth(training=False) if share else 0
        if not self.by_roots:
            return super().too_large(share)
        if len(store.graphs) == 1:  # skipping the only graph is pointless, so `batch` raises
            return {}
        most = MOST_COPIES if self.local else MOST_COPIES_IN_EVERY_STEP
        copies = store.graphs.num_nodes * store.counts().astype(float) ** store.extraction.order
        suspects = np.flatnonzero(
            (copies > most) | (self.planner.bounds(training=False) > self.budget)
        )
        reasons = {graph: self._why_too_large(graph, most, depth) for graph in suspects.tolist()}
        return {graph: reason for graph, reason in reasons.items() if reason}

    def _why_too_large(self, graph: int, most_copies: int, depth: int | None) -> str | None:
        """Return why the graph's node of highest degree cannot be evaluated, or None if it can."""
        start, stop = self.store.graphs.node_ptr[graph : graph + 2]
        chosen = self.choose(start + self.item_sizes[start:stop].argmax(0, keepdims=True))
        load = self.planner.load(chosen, training=False)
        copies = load.sizes.copies.sum()
        size = f"One of the graph's {stop - start:,} nodes has a bag of about {copies:,.0f} copies"
        if copies > most_copies:
            return f"{size}, which is past the limit of {most_copies:,}."
        if (needed := self.planner.plan(chosen, load, False, depth)[1]) <= self.budget:
            return None
        advice = more_memory(needed, self.place.device)
        return f"{size}, which {refusals.shortage(needed, self.budget)}. To fit it, {advice}."

    def within_copies(self, ids: np.ndarray, most: int) -> np.ndarray:
        while len(ids) > 1 and self.store.sizes(self.choose(ids)).sum() > most:
            ids = ids[: len(ids) // 2]
        return ids

    def _check_largest(self, training: bool) -> None:
        if not self.by_roots:
            return super()._check_largest(training)
        if training in self._checked_modes:
            return
        if not (self.local or self._checked_modes):
            self._warn_of_whole_bag()
        hub = self.item_sizes.argmax(0, keepdims=True)
        self._plan_pieces(self.choose(hub), training, self._shared_depth(training))
        self._checked_modes.add(training)

    def _warn_of_whole_bag(self) -> None:
        chosen = self.store.choose(self.store.graphs.num_nodes.argmax(0, keepdims=True))
        nodes, copies = chosen.graphs.node_ptr[-1], self.store.sizes(chosen).sum()
        fact = (
            f"{self.method} needs the whole bag of a graph to predict for any of its nodes. With "
            f"{nodes:,} nodes that is {copies:,.0f} copies in every step"
        )
        if copies > MOST_COPIES_IN_EVERY_STEP:
            raise UserError(f"{fact}, past the limit of {MOST_COPIES_IN_EVERY_STEP:,}. {BY_ROOTS}")
        log.warning(f"{fact}, whatever train.batch_size is.")

    def _refusal(
        self, chosen: ChosenSubgraphs, load: Load, needed: float, training: bool, depth: int | None
    ) -> UserError:
        if not self.by_roots:
            return super()._refusal(chosen, load, needed, training, depth)
        problem = f"has about {load.sizes.copies.sum():,.0f} copies, which "
        problem += refusals.shortage(needed, self.budget) if needed < np.inf else "is too many"
        if not self.local:
            return UserError(f"{self.method} needs the whole bag. It {problem}. {BY_ROOTS}")
        plain = self.store.extraction.policy.plain
        smaller = "use fewer gnn.layers" if plain else "use policy=ego with fewer policy.hops"
        advice = ["lower train.batch_size"] * (len(chosen.slots) > 1 or plain)
        advice += [more_memory(needed, self.place.device), smaller]
        return UserError(f"A batch of nodes {problem}. To fit it: {'; '.join(advice)}.")
