"""Writes `held_out.csv` for a run on links. Each fold samples its own pairs, and lists them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ngnn.data.links.network import Network
from ngnn.data.tabular.text import escape_formula
from ngnn.files import csv_writer
from ngnn.runs.held_out import HeldOutAnswers
from ngnn.settings.data import SplitSettings

HEADER = "source", "target", "fold", "part", "link_measured", "link_predicted", "link_p_1"


def write(
    path: Path, network: Network, split: SplitSettings, folds: Mapping[int, HeldOutAnswers]
) -> None:
    with csv_writer(path) as writer:
        named = network.graph_names is not None
        writer.writerow([*HEADER, *["graph"] * named])
        for fold, answers in sorted(folds.items()):
            scores = probability(np.diff(answers.selected[0])[:, 0])
            pairs = network.pairs(split, fold)[answers.ids]
            for pair, test, y, p in zip(pairs, answers.test, answers.y[:, 0], scores, strict=True):
                ends = [escape_formula(network.names[v]) for v in pair]
                part = "test" if test else "valid"
                graph = [escape_formula(network.owners[pair[0]])] * named
                writer.writerow([*ends, fold, part, int(y), int(p > 0.5), f"{p:.9g}", *graph])


def probability(log_odds: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -log_odds))
