"""Scores pairs of nodes by averaging the models of finished link prediction runs."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from tqdm import tqdm

from ngnn import ragged
from ngnn.data.links import colouring, heuristics, named_pairs
from ngnn.data.links.candidates import candidates
from ngnn.data.links.named_pairs import NamedPair
from ngnn.data.links.pairs import are_among
from ngnn.errors import UserError
from ngnn.prediction.saved_run import SavedRun
from ngnn.prediction.table import as_frame
from ngnn.runs import network_file
from ngnn.scoring.link_table import probability
from ngnn.settings.data import DatasetSettings

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger(__name__)

CHUNK_BYTES = 2**26


class LinkPredictor:
    """Scores pairs of nodes. `ngnn.load` returns one for runs on links.

    The models see the whole network, including the edges that each fold held out.

    Args:
        runs: The runs whose models are averaged. All must have trained on the same network.
    """

    def __init__(self, runs: Sequence[SavedRun]) -> None:
        self.runs, self.settings = runs, runs[0].settings
        self.network = network_file.read(runs[0].folder)
        for saved in runs[1:]:
            if network_file.read(saved.folder).fingerprint != self.network.fingerprint:
                raise UserError(
                    f"{saved.folder.path} and {runs[0].folder.path} trained on different "
                    "networks, so they cannot be averaged. Predict with each one separately."
                )

    def predict(self, source: Any = None) -> DataFrame:
        """Score pairs of nodes.

        Args:
            source: A list of pairs of node names; an array or tensor of shape `[N, 2]` or, like
                `edge_index`, `[2, N]`; or a data frame or the path of a file in the form of an edge
                list. If graphs have names, its graph's name follows each pair. Without a source,
                the table lists the best missing links.

        Returns:
            The table that `task=predict` writes, with one row for each pair.
        """
        if source is None:
            columns = self.best_missing()
        elif isinstance(source, str | PathLike):
            columns = self.scored(self.read(Path(source)))
        else:
            with_graphs, ends = self.network.graph_names is not None, self._reading.get("ends", ())
            columns = self.scored(named_pairs.given(source, with_graphs, ends))
        return as_frame(list(columns.items()))

    def explain(self, source: Any = None) -> NoReturn:
        """Raise a `UserError`, since only predictions for graphs can be explained."""
        raise UserError(
            "A run on links cannot explain its scores. Use predict(pairs), whose table also counts "
            "the short paths that join each pair."
        )

    def read(self, path: Path, settings: DatasetSettings | None = None) -> list[NamedPair]:
        """Read a file of pairs. `settings` may give its header, its columns and its sheet."""
        network = self.network
        return named_pairs.read(path, network.names, network.owners, settings, self._reading)

    def scored(self, given: Sequence[NamedPair]) -> dict[str, list[Any]]:
        """Return a table with a row for each pair, which has its scores or why it has none."""
        named = self.network.graph_names is not None
        given = given if named else [replace(pair, graph="") for pair in given]
        problems = [self._problem(pair) for pair in given]
        rows = [row for row, problem in enumerate(problems) if not problem]
        ends = [self._ends(given[row]) for row in rows]
        pairs = np.array(ends, np.int64).reshape(-1, 2)
        columns: dict[str, list[Any]] = {
            "source": [pair.source for pair in given],
            "target": [pair.target for pair in given],
        }
        for name, cells in self._scores(pairs, self.log_odds(pairs)).items():
            found = dict(zip(rows, cells, strict=True))
            columns[name] = [found.get(row) for row in range(len(given))]
        notes = [why and f"{pair.place}: {why}" for pair, why in zip(given, problems, strict=True)]
        graphs = {"graph": [pair.graph for pair in given]} if named else {}
        return columns | {"problem": notes} | graphs

    def best_missing(self) -> dict[str, list[Any]]:
        """Return a table of the `predict.top` likeliest pairs that have no edge yet."""
        names, top = self.network.names, self.settings.top
        pairs = candidates(self.network, max(self.settings.candidates, top), fewest=top)
        if len(pairs) < (total := len(self.network.unknown_pairs)):
            log.info(
                f"Of {total:,} pairs without an edge, scoring the {len(pairs):,} that short walks "
                "join best. predict.candidates sets their number."
            )
        log_odds = self.log_odds(pairs)
        best = np.argsort(-log_odds.mean(axis=0), kind="stable")[:top]
        sources, targets = ([names[v] for v in ends] for ends in pairs[best].T)
        scores = self._scores(pairs[best], log_odds[:, best])
        if self.network.graph_names is not None:
            scores["graph"] = [self.network.owners[v] for v in pairs[best, 0]]
        return {"source": sources, "target": targets} | scores

    def log_odds(self, pairs: np.ndarray) -> np.ndarray:
        """Return the log-odds as `[models, pairs]`, given the two node indices of each pair."""
        if not len(pairs):
            return np.empty((1, 0))
        folds = [(saved, fold) for saved in self.runs for fold in saved.folds]
        shown = tqdm(folds, "Scoring", unit="fold", leave=False, disable=None)
        return np.concatenate([self._of_fold(saved, fold, pairs) for saved, fold in shown])

    def _of_fold(self, saved: SavedRun, fold: int, pairs: np.ndarray) -> np.ndarray:
        enclosing, graphs = saved.sizing(fold).enclosing, self.network.graphs
        saved, objective, found = saved.of_fold(fold), saved.objective(fold), []
        size = int(CHUNK_BYTES // enclosing.bytes_for(graphs, pairs)) + 1
        for part in ragged.batched(pairs, size):
            batches = saved.batches(enclosing.subgraphs(graphs, part), np.arange(len(part)))
            outputs = saved.outputs(saved.members(fold), batches)
            found.append([np.diff(objective.logits(each.mean(axis=0))[0]) for each in outputs])
        return np.concatenate(found, axis=1)[..., 0]

    def _scores(self, pairs: np.ndarray, log_odds: np.ndarray) -> dict[str, list[Any]]:
        graphs, members = self.network.graphs, probability(log_odds)
        plain = heuristics.scores(graphs, pairs, self.network.side is not None)
        spread = members.std(axis=0, ddof=1).tolist() if members[1:].size else [None] * len(pairs)
        return {
            "score": probability(log_odds.mean(axis=0)).tolist(),
            "score_spread": spread,
            "known": are_among(pairs, self.network.edges).astype(int).tolist(),
            **{re.sub(r"\W", "_", name.lower()): found.tolist() for name, found in plain.items()},
        }

    @property
    def _reading(self) -> dict[str, Any]:
        """The layout of the training edge list, or nothing if the network had another source."""
        return self.network.encoding.reading or {}

    @cached_property
    def _numbers(self) -> list[dict[tuple[str, str], int]]:
        """Two maps from (graph name, node name) to node index, for a pair's first and second name.

        They differ only if a name occurs on both sides of a bipartite network.
        """
        network, side = self.network, self.network.side
        keys = list(zip(network.owners, network.names, strict=True))
        number = {key: v for v, key in enumerate(keys)}
        if side is None or len(number) == len(keys):
            return [number, number]
        return [{keys[v]: v for v in np.flatnonzero(side == end).tolist()} for end in (0, 1)]

    @cached_property
    def _side_groups(self) -> np.ndarray:
        """A group for each node. Sides are comparable only within a group.

        If the sides were found by 2-colouring, the groups are the connected components.
        """
        graphs = self.network.graphs
        if self.network.encoding.sides_by_colouring:
            return colouring.colour(graphs.edge_ptr, graphs.neighbour)[1]
        return np.zeros(len(graphs.degree), np.int64)

    def _ends(self, pair: NamedPair) -> list[int]:
        """Return the indices of a pair's nodes, with -1 for an unknown name."""
        names = zip(self._numbers, (pair.source, pair.target), strict=True)
        return [number.get((pair.graph, name), -1) for number, name in names]

    def _problem(self, pair: NamedPair) -> str:
        """Return why a pair cannot be scored, or an empty string if it can."""
        network, (x, y) = self.network, self._ends(pair)
        if not (pair.source and pair.target):
            return "a pair needs two node names"
        if network.graph_names is not None and not pair.graph:
            return "a pair needs the name of its graph, in a column 'graph'"
        if min(x, y) < 0:
            by_side = self._numbers[0] is not self._numbers[1]
            ends = (pair.source, x, "first"), (pair.target, y, "second")
            unknown = [
                repr(name) + f" on its {nth} side" * by_side for name, v, nth in ends if v < 0
            ]
            where = f" in graph {pair.graph!r}" * bool(pair.graph)
            return f"{network.name} has no node {' or '.join(unknown)}{where}"
        if x == y:
            return "both ends are one node"
        first, second = network.graphs.node_ptr.searchsorted([x, y], side="right")
        if first != second:
            return "its nodes lie in different graphs"
        alike = network.side is not None and network.side[x] == network.side[y]
        if alike and self._side_groups[x] == self._side_groups[y]:
            return "both nodes lie on the same side, and every link joins the two sides"
        return ""
