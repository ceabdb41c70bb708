"""Counts and selects the pairs of a data set in which pair i is graphs 2i and 2i + 1."""

import re
from collections.abc import Collection, Sequence

from ngnn.data import Dataset
from ngnn.data.benchmarks.brec_pairs import CATEGORIES
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings


def categories(settings: DatasetSettings) -> dict[str, range]:
    return CATEGORIES if settings.reader == "brec" else {}


def tally(pairs: Collection[int], settings: DatasetSettings) -> dict[str, int]:
    """Count these pairs by category, and in total."""
    kinds = categories(settings).items()
    return {kind: sum(pair in own for pair in pairs) for kind, own in kinds} | {"total": len(pairs)}


def count(dataset: Dataset, settings: DatasetSettings) -> int:
    if dataset.groups is None and (settings.reader != "graph6" or len(dataset.graphs) % 2):
        raise UserError(
            f"The {len(dataset.graphs)} graphs of {dataset.name} do not come in pairs. Use "
            "dataset=brec, dataset=exp, or a graph6 file with partners on consecutive lines."
        )
    return len(dataset.graphs) // 2


def chosen(names: Sequence[int | str], dataset: Dataset, settings: DatasetSettings) -> list[int]:
    """Return the pairs that these numbers, ranges and categories name, or all if none is given."""
    total, kinds = count(dataset, settings), categories(settings)
    pairs: set[int] = set()
    for name in map(str, names):
        ends = re.fullmatch(r"(\d+)(?:-(\d+))?", name)
        named = range(int(ends[1]), int(ends[2] or ends[1]) + 1) if ends else kinds.get(name)
        if not named or named[-1] >= total:
            options = ", ".join([f"numbers from 0 to {total - 1}", "rising ranges", *kinds])
            raise UserError(f"brec.pairs: {dataset.name} has no pairs {name}. Give {options}.")
        pairs.update(named)
    return sorted(pairs or range(total))
