"""Graphs together with what is to be predicted of them."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ngnn.config.data import Metric
from ngnn.data.graphs import Graphs


@dataclass(frozen=True)
class Target:
    """One label column. It holds real values unless it has class names."""

    name: str
    classes: tuple[str, ...] = ()
    unit: str = ""


@dataclass(frozen=True, eq=False)
class Split:
    """Graph numbers."""

    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    graphs: Graphs
    y: np.ndarray
    """Float64 `[graphs, targets]`: a class number or a value, NaN where the label is missing."""
    targets: tuple[Target, ...]
    metric: Metric
    given_split: Split | None = None
    """The publisher's split, or the one in a user's column."""
    groups: np.ndarray | None = None
    """Graphs with the same number stay together in every split."""
    note: str = ""
    """A caveat to print beside every figure from this data."""
    encoding: dict[str, Any] = field(default_factory=dict)
    """What is needed, as JSON, to give new graphs the same feature columns."""
    smiles: np.ndarray | None = None
    """One string per graph, for scaffold splits."""
    skipped: tuple[str, ...] = ()
    """The records that were left out because they could not be read, each with the reason."""

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(f"{self.graphs.fingerprint}{self.targets}".encode())
        for block in np.array_split(self.y, 64):
            digest.update(np.where(np.isnan(block), np.inf, block).tobytes())  # NaNs differ in bits
        if split := self.given_split:
            for part in (split.train, split.valid, split.test):
                digest.update(np.append(part, -1).astype(np.int64).tobytes())
        if self.groups is not None:
            digest.update(self.groups.astype(np.int64).tobytes())
        return digest.hexdigest()[:32]


@dataclass(frozen=True, eq=False)
class NewGraphs:
    """Graphs to predict on. An input row is a row of a table, or a graph of a file or folder."""

    graphs: Graphs
    rows: np.ndarray
    """The input row of each graph, counted from 0."""
    identifiers: list[str]
    """One for every input row."""
    problems: dict[int, str]
    """The input rows that gave no graph, each with the place and the reason."""

    def without(self, problems: Mapping[int, str]) -> NewGraphs:
        """Set these graphs aside, each for its reason."""
        kept = np.setdiff1d(np.arange(len(self.rows)), list(problems))
        by_row = {int(self.rows[graph]): reason for graph, reason in problems.items()}
        return replace(
            self,
            graphs=self.graphs.take(kept),
            rows=self.rows[kept],
            problems=self.problems | by_row,
        )
