"""Saying why a graph does not fit, and which changes would help."""

from collections.abc import Iterator

from ngnn.bags.extraction import Extraction
from ngnn.batch.memory import GB, Footprint


def shortage(needed: float, allowed: float) -> str:
    return f"makes a step need up to {_gigabytes(needed)}, of {_gigabytes(allowed)} allowed"


def _gigabytes(size: float) -> str:
    return f"{size / GB:,.1f} GB" if size >= GB else f"{size / GB:.2g} GB"


def smaller_bags(extraction: Extraction, footprint: Footprint, too_many: bool) -> Iterator[str]:
    """`too_many` says whether the subgraphs fit one by one, so that fewer of them would help."""
    policy, settings = extraction.policy, dict(extraction.policy.settings)
    if footprint.own_rows:
        yield footprint.own_rows.advice
        return
    if not extraction.aligned:  # or each subgraph holds every node, whatever the policy
        if settings.get("hops", 0) > 1:
            yield "lower policy.hops"
        if "max_per_hop" in settings:
            yield f"{'lower' if settings['max_per_hop'] else 'set'} policy.max_per_hop"
        if not settings and (footprint.per_pair or not policy.plain):
            yield "take policy=ego with few policy.hops"
    if too_many and not policy.plain:
        yield "lower policy.copies" if "copies" in settings else "lower policy.sample"
    if extraction.order > 1:
        yield "lower policy.order"
    if footprint.per_pair:
        yield "take a base GNN that does not work on pairs of nodes"
