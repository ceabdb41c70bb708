"""The models of finished runs on links, as one."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from ngnn import ragged
from ngnn.data.links import heuristics, named_pairs
from ngnn.data.links.candidates import candidates
from ngnn.data.links.named_pairs import NamedPair
from ngnn.data.links.network import are_edges, num_non_edges
from ngnn.errors import UserError
from ngnn.prediction.sheet import as_frame
from ngnn.runs import network_file
from ngnn.training.link_table import probability
from ngnn.training.saved import SavedRun

if TYPE_CHECKING:
    from pandas import DataFrame

log = logging.getLogger(__name__)

BYTES_AT_A_TIME = 2**26


class LinkPredictor:
    """It reads the whole network, with the edges that each fold held out."""

    def __init__(self, runs: Sequence[SavedRun]) -> None:
        self.runs, self.settings = runs, runs[0].settings
        self.network = network_file.read(runs[0].folder)
        for saved in runs[1:]:
            other = network_file.read(saved.folder)
            if other.fingerprint != self.network.fingerprint:
                raise UserError(
                    f"{saved.folder.path} and {runs[0].folder.path} trained on different "
                    "networks, so they cannot be averaged."
                )

    def predict(self, source: Any = None) -> DataFrame:
        """The table that `task=predict` writes.

        `source` holds pairs of node names, each followed by its graph's if graphs have names, or
        is a data frame or the path of a file in the form of an edge list. Without it, the table
        lists the best missing links.
        """
        if source is None:
            columns = self.best_missing()
        elif isinstance(source, str | PathLike):
            columns = self.scored(self.read(Path(source)))
        else:
            columns = self.scored(named_pairs.given(source))
        return as_frame(list(columns.items()))

    def read(self, path: Path, header: bool | None = None) -> list[NamedPair]:
        return named_pairs.read(path, self.network.names, self.network.owners, header)

    def scored(self, given: Sequence[NamedPair]) -> dict[str, list[Any]]:
        """A row for each pair. One that cannot be scored says why."""
        keys = zip(self.network.owners, self.network.names, strict=True)
        number, named = {key: v for v, key in enumerate(keys)}, self.network.graph_names is not None
        given = given if named else [replace(pair, graph="") for pair in given]
        problems = [self._problem(pair, number) for pair in given]
        rows = [row for row, problem in enumerate(problems) if not problem]
        ends = [[number[end] for end in given[row].ends] for row in rows]
        pairs = np.array(ends, np.int64).reshape(-1, 2)
        columns: dict[str, list[Any]] = {
            "source": [pair.source for pair in given],
            "target": [pair.target for pair in given],
        }
        for name, cells in self._scores(pairs, self.log_odds(pairs)).items():
            found = dict(zip(rows, cells, strict=True))
            columns[name] = [found.get(row) for row in range(len(given))]
        problems = [
            why and f"{pair.place}: {why}" for pair, why in zip(given, problems, strict=True)
        ]
        graphs = {"graph": [pair.graph for pair in given]} if named else {}
        return columns | {"problem": problems} | graphs

    def best_missing(self) -> dict[str, list[Any]]:
        graphs, names, top = self.network.graphs, self.network.names, self.settings.top
        pairs = candidates(graphs, max(self.settings.candidates, top))
        if len(pairs) < (total := num_non_edges(graphs)):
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
        """`[models, pairs]`, from the two node numbers of each pair."""
        if not len(pairs):
            return np.empty((1, 0))
        folds = [(saved, fold) for saved in self.runs for fold in saved.folds]
        shown = tqdm(folds, "Scoring", unit="fold", leave=False, disable=None)
        return np.concatenate([self._of_fold(saved, fold, pairs) for saved, fold in shown])

    def _of_fold(self, saved: SavedRun, fold: int, pairs: np.ndarray) -> np.ndarray:
        enclosing, graphs = saved.sizing(fold).enclosing, self.network.graphs
        saved, objective, found = saved.of_fold(fold), saved.objective(fold), []
        size = int(BYTES_AT_A_TIME // enclosing.bytes_for(graphs, pairs)) + 1
        for part in ragged.batched(pairs, size):
            batches = saved.batches(enclosing.subgraphs(graphs, part), np.arange(len(part)))
            outputs = saved.outputs(saved.members(fold), batches)
            found.append([np.diff(objective.logits(each.mean(axis=0))[0]) for each in outputs])
        return np.concatenate(found, axis=1)[..., 0]

    def _scores(self, pairs: np.ndarray, log_odds: np.ndarray) -> dict[str, list[Any]]:
        graphs, members = self.network.graphs, probability(log_odds)
        plain = heuristics.scores(graphs, pairs)
        spread = members.std(axis=0, ddof=1).tolist() if members[1:].size else [None] * len(pairs)
        return {
            "score": probability(log_odds.mean(axis=0)).tolist(),
            "score_spread": spread,
            "known": are_edges(graphs, pairs).astype(int).tolist(),
            "common_neighbours": plain[heuristics.COMMON_NEIGHBOURS].tolist(),
            "adamic_adar": plain[heuristics.ADAMIC_ADAR].tolist(),
        }

    def _problem(self, pair: NamedPair, number: dict[tuple[str, str], int]) -> str:
        if not (pair.source and pair.target):
            return "a pair needs two node names"
        if self.network.graph_names is not None and not pair.graph:
            return "a pair needs the name of its graph, in a column 'graph'"
        if unknown := [name for graph, name in pair.ends if (graph, name) not in number]:
            where = f" in graph {pair.graph!r}" * bool(pair.graph)
            return f"{self.network.name} has no node {' or '.join(map(repr, unknown))}{where}"
        if pair.source == pair.target:
            return "both ends are one node"
        ends = [number[end] for end in pair.ends]
        first, second = self.network.graphs.node_ptr.searchsorted(ends, side="right")
        return "" if first == second else "its nodes lie in different graphs"
