"""The error messages that say why a graph does not fit in memory, and what would help."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ngnn.bags.extraction import Extraction
from ngnn.bags.store import ChosenSubgraphs
from ngnn.batch.memory import GB, Footprint, more_memory
from ngnn.batch.planning import MOST_COPIES, Load, Planner


def heaviest(
    planner: Planner, chosen: ChosenSubgraphs, load: Load, needed: float
) -> tuple[int, str]:
    """Return the chosen graph that takes the most memory, and a phrase about its size."""
    worst = int(np.bincount(chosen.slots.graph, load.bytes).argmax())
    graph, copies = chosen.graphs.take(np.array([worst])), load.sizes.copies
    size = f"{graph.num_nodes[0]:,} nodes and {len(graph.neighbour) // 2:,} edges"
    if not (planner.needs.footprint.own_rows or planner.store.extraction.policy.plain):
        size += f", and a bag of about {copies[chosen.slots.graph == worst].sum():,.0f} copies"
    if np.isinf(needed):
        return worst, f"has {size}, which is past the limit of {MOST_COPIES:,}"
    return worst, f"has {size}, which {shortage(needed, planner.budget)}"


def remedies(
    planner: Planner,
    chosen: ChosenSubgraphs,
    load: Load,
    worst: int,
    needed: float,
    training: bool,
    depth: int | None,
) -> Iterator[str]:
    """Yield the changes that could make a batch fit. `worst` is its largest graph."""
    own, in_pieces = chosen.slots.graph == worst, planner.piece_size
    subgraphs_fit = load.bytes[own].max() <= planner.budget
    if np.isfinite(needed):
        alone = replace(chosen, slots=chosen.slots[own]).trimmed()
        fits_alone = len(chosen.ids) > 1 and (
            planner.plan(alone, planner.load(alone, training), training, depth)[1] <= planner.budget
        )
        if training and fits_alone and not in_pieces:
            yield "lower train.batch_size"
        if training and (fits_alone or (planner.needs.independent and subgraphs_fit)):
            unset = "set engine.piece_size, which gives each piece its own batch norm"
            yield "lower engine.piece_size" if in_pieces else unset
        yield more_memory(needed, planner.place.device)
    yield from _smaller_bags(planner.store.extraction, planner.needs.footprint, subgraphs_fit)


def shortage(needed: float, allowed: float) -> str:
    return f"needs up to {_gigabytes(needed)} in a step, over the {_gigabytes(allowed)} allowed"


def _gigabytes(size: float) -> str:
    return f"{size / GB:,.1f} GB" if size >= GB else f"{size / GB:.2g} GB"


def _smaller_bags(extraction: Extraction, footprint: Footprint, too_many: bool) -> Iterator[str]:
    """Yield the settings that shrink a bag. `too_many` means that each subgraph fits by itself."""
    policy, settings = extraction.policy, dict(extraction.policy.settings)
    if footprint.own_rows:
        yield footprint.own_rows.advice
        return
    if not extraction.aligned:  # an aligned subgraph holds every node, whatever the policy
        if settings.get("hops", 0) > 1:
            yield "lower policy.hops"
        if "max_per_hop" in settings:
            yield f"{'lower' if settings['max_per_hop'] else 'set'} policy.max_per_hop"
        if not settings and (footprint.per_pair or not policy.plain):
            yield "use policy=ego with a small policy.hops"
    if too_many and not policy.plain:
        yield "lower policy.copies" if "copies" in settings else "lower policy.sample"
    if extraction.order > 1:
        yield "lower policy.order"
    if footprint.per_pair:
        yield "use a base GNN that does not work on pairs of nodes"
