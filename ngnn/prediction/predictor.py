"""Predicts for graphs or nodes by averaging the models of finished runs."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ngnn import data
from ngnn.data import NewGraphs, Target, nodes, unseen
from ngnn.data.encoding import SmilesEncoding
from ngnn.data.tabular.text import list_first
from ngnn.errors import UserError
from ngnn.prediction.calibration import errors_needed
from ngnn.prediction.calibration_set import CalibrationSet
from ngnn.prediction.explanations import Explanation, explain
from ngnn.prediction.saved_run import SavedRun
from ngnn.prediction.table import PredictionTable, as_frame
from ngnn.scoring import predictions
from ngnn.scoring.predictions import NamedColumns

if TYPE_CHECKING:
    from pandas import DataFrame

NOT_CHECKED = "not checked"

log = logging.getLogger(__name__)


class Predictor:
    """Predicts with an ensemble of all folds of some runs. `ngnn.load` returns one.

    Args:
        runs: The runs whose models are averaged. All must predict the same targets.
    """

    def __init__(self, runs: Sequence[SavedRun]) -> None:
        self.runs, self.settings = runs, runs[0].settings
        self.held_out = CalibrationSet(runs)
        self.platts = {i: self.held_out.platt(i) for i, t in enumerate(self.targets) if t.classes}
        if self.level == "node" and "graph" in self.settings.embeddings:
            raise UserError("A model of nodes embeds no graph. Use predict.embeddings=[node].")
        if not self.held_out.has_errors:
            log.warning(
                "These models kept no held-out predictions, so values get no intervals and "
                "probabilities are not calibrated. Train again, into a new folder, to have both."
            )

    @property
    def targets(self) -> tuple[Target, ...]:
        return self.runs[0].manifest.targets

    @property
    def level(self) -> str:
        return self.runs[0].config.dataset.level

    def predict(self, source: Any) -> DataFrame:
        """Predict for new graphs, or for their nodes.

        Args:
            source: SMILES, PyG graphs, a data frame of molecules or the path of a file. An edge
                list and its table of nodes are given as a pair of paths.

        Returns:
            The table that `task=predict` writes, with a row for each input, or for each node.
        """
        from pandas import DataFrame, Series

        frame = as_frame(self.table(self.read(source)).all_columns())
        # Assigning a column to the caller's frame matches rows by their index.
        return frame.set_axis(source.index) if isinstance(source, DataFrame | Series) else frame

    def explain(self, source: Any) -> DataFrame:
        """Attribute each graph's prediction to its atoms or nodes.

        Args:
            source: The graphs, in any form that `predict` takes.

        Returns:
            The table that `predict.explain=true` writes, with a row for each atom or node.
        """
        return as_frame(self.explanation(self.read(source)).columns())

    def read(
        self,
        source: Any,
        smiles_column: str | None = None,
        parent: bool = True,
        decimal: str | None = None,
        sheet: str | None = None,
    ) -> list[NewGraphs]:
        """Encode the input once for each run, and keep the rows that every run can use.

        If `parent` is false, salts stay whole even for a run that removed counter-ions in training.
        The other arguments are those of `ngnn.data.load_new`.
        """
        if isinstance(source, str):
            is_file = os.path.exists(source)  # noqa: PTH110 (pathlib's raises on a long SMILES)
            source = Path(source) if is_file else [source]
        elif isinstance(source, Iterator):  # it may be read more than once
            source = list(source)
        encodings = [saved.manifest.encoding for saved in self.runs]
        inputs: list[NewGraphs] = []
        for encoding in encodings:
            if (first := encodings.index(encoding)) < len(inputs):
                inputs.append(inputs[first])
            else:
                keeps_salts = isinstance(encoding, SmilesEncoding) and not parent
                own = encoding.updated(parent=False) if keeps_salts else encoding
                trust = self.settings.trust
                inputs.append(data.load_new(source, own, smiles_column, trust, decimal, sheet))
        problems = {row: reason for new in inputs for row, reason in new.problems.items()}
        for saved, new in zip(self.runs, inputs, strict=True):
            problems |= self._too_large(saved, new)
        inputs = [
            new.without({i: problems[row] for i, row in enumerate(new.rows) if row in problems})
            for new in inputs
        ]
        if self.level == "node":
            return [nodes.one_row_per_node(new, self.settings.labelled) for new in inputs]
        return inputs

    def own_nodes(self, data_dir: Path, cache_dir: Path) -> list[NewGraphs]:
        """Return inputs, as `read` does, for every node of the runs' own training data."""
        inputs = [nodes.every_node(saved.dataset(data_dir, cache_dir)) for saved in self.runs]
        if any(new.identifiers != inputs[0].identifiers for new in inputs):
            raise UserError("These runs trained on different nodes. Name graphs with dataset.path.")
        return inputs

    def table(self, inputs: Sequence[NewGraphs]) -> PredictionTable:
        """Predict for the result of `read`, with intervals and calibrated probabilities."""
        new, columns, remarks = inputs[0], NamedColumns(), NamedColumns()
        similarity = np.ones(len(new.rows))
        if self.held_out.has_molecules:
            nearest, similarity = self.held_out.nearest([new.smiles[row] for row in new.rows])
            remarks = [("nearest", nearest), ("similarity", similarity.tolist())]
        for column, members in enumerate(self.answers(inputs)):
            if (target := self.targets[column]).classes:
                columns += predictions.target_columns(target, self.platts[column](members))
            else:
                value, spread = predictions.target_columns(target, members)
                predicted = target.mean(members)
                interval = self._interval(column, predicted, similarity)
                columns += [value, spread, *interval, *self._beyond(column, predicted, interval)]
        return PredictionTable(new, columns, self._unseen_by_row(inputs), remarks)

    def answers(self, inputs: Sequence[NewGraphs]) -> list[np.ndarray]:
        """Return each target's `[models, graphs]` values or `[models, graphs, classes]` logits."""
        if not len(inputs[0].graphs):
            return [np.zeros((1, 0, len(t.classes)) if t.classes else (1, 0)) for t in self.targets]
        members = []
        for saved, new in zip(self.runs, inputs, strict=True):
            batches = saved.batches(new.graphs, new.examples)
            for fold in saved.folds:
                objective = saved.objective(fold)
                for votes in saved.outputs(saved.members(fold), batches):
                    members.append(objective.answers(votes.mean(axis=0)))
        return [np.stack(answers) for answers in zip(*members, strict=True)]

    def explanation(self, inputs: Sequence[NewGraphs]) -> Explanation:
        if self.level != "graph":
            raise UserError("predict.explain applies only to predictions for whole graphs.")
        if not len(inputs[0].graphs):
            problems = list_first(inputs[0].problems.values())
            raise UserError(f"There is nothing to explain.\n{problems}")
        if any(new.smiles != inputs[0].smiles for new in inputs):
            raise UserError(
                "Only some of these runs remove counter-ions, so they see different atoms. "
                "Explain each run by itself."
            )
        answers = zip(self.targets, self.answers(inputs), strict=True)
        means = [target.to_fitted(members).mean(axis=0) for target, members in answers]
        return explain(self.runs, inputs, means, self.platts)

    def embeddings(self, new: NewGraphs) -> dict[str, np.ndarray]:
        """Return the first model's embeddings. Those of different models cannot be averaged."""
        saved, arrays = self.runs[0], dict[str, np.ndarray]()
        batches = saved.batches(new.graphs, new.examples)
        saved.model.load_state_dict(saved.selected(saved.folds[0])["model"])
        if self.level in self.settings.embeddings:
            found = batches.run(saved.model, "embedding").mean(axis=0)
            arrays[self.level] = np.full((len(new.identifiers), found.shape[1]), np.nan, np.float32)
            arrays[self.level][new.rows] = found
        if "node" in self.settings.embeddings and new.nodes is None:
            arrays["node"] = batches.embed_nodes(saved.model)[new.nodes_as_given()]
            arrays["node_row"] = np.repeat(new.rows, new.graphs.num_nodes)
        return arrays

    def _too_large(self, saved: SavedRun, new: NewGraphs) -> dict[int, str]:
        """Return the rows whose graph does not fit in memory, so that the others can go ahead."""
        if new.nodes is not None or not len(new.graphs):
            return {}
        summary, place = saved.manifest.summary, saved.runtime.placement
        batcher = saved.builder.batcher(new.graphs, summary, saved.model, place)
        on_copies = self.settings.explain or "node" in self.settings.embeddings
        reasons = batcher.too_large(share=not on_copies)
        return {int(new.rows[graph]): reason for graph, reason in reasons.items()}

    def _interval(self, column: int, predicted: np.ndarray, similarity: np.ndarray) -> NamedColumns:
        if not self.held_out.has_errors:
            return []
        target, coverage = self.targets[column], self.settings.coverage
        name, errors = target.name, self.held_out.errors(column)
        if (count := errors.measured.sum()) < (needed := errors_needed(coverage)):
            log.warning(
                f"{name!r} gets no interval: predict.coverage={coverage} needs {needed} held-out "
                f"errors, and there are {count}. Train more folds, or lower the coverage."
            )
            return [(f"{name}_{end}", [None] * len(predicted)) for end in ("low", "high")]
        if outliers := errors.is_outlier(similarity).sum():
            log.warning(
                f"{outliers} molecule(s) are further from the training set than nearly all "
                f"held-out ones. Their intervals of {name!r} are widened to those of a constant "
                "prediction, and may still miss; see the column 'similarity'."
            )
        ends = errors.interval(target.to_fitted(predicted), similarity, coverage)
        low, high = map(target.from_fitted, ends)
        return [(f"{name}_low", low.tolist()), (f"{name}_high", high.tolist())]

    def _beyond(self, column: int, predicted: np.ndarray, interval: NamedColumns) -> NamedColumns:
        """Return a column that flags predictions and intervals in the range of censored labels."""
        name, (least, most) = self.targets[column].name, self.held_out.limits(column)
        if np.isinf([least, most]).all():
            return []
        low, high = [np.array(cells, float) for _, cells in interval] or (predicted, predicted)
        cases = {
            f"prediction <{least:.6g}": predicted < least,
            f"prediction >{most:.6g}": predicted > most,
            f"interval <{least:.6g} and >{most:.6g}": (low < least) & (high > most),
            f"interval <{least:.6g}": low < least,
            f"interval >{most:.6g}": high > most,
        }
        notes = np.select(list(cases.values()), list(cases), "")
        if count := np.count_nonzero(notes):
            log.warning(
                f"{count} of {len(notes)} predictions of {name!r}, or their intervals, reach where "
                "the training labels were only bounds. The true values may lie much further out, "
                f"and no coverage is claimed for them; see the column '{name}_beyond'."
            )
        return [(f"{name}_beyond", notes.tolist())]

    def _unseen_by_row(self, inputs: Sequence[NewGraphs]) -> dict[int, str]:
        """Return each row's categories that none of the averaged folds saw in training."""
        names = {row: [*own.values()] for new in inputs for row, own in new.guessed.items()}
        encodings = [saved.manifest.encoding for saved in self.runs]
        for number, (encoding, new) in enumerate(zip(encodings, inputs, strict=True)):
            categorical = new.graphs.nodes.vocabulary or new.graphs.edges.vocabulary
            if encodings.index(encoding) < number or not categorical:
                continue
            alike = [saved for saved in self.runs if saved.manifest.encoding == encoding]
            seen = [run.selected(fold).get("categories") for run in alike for fold in run.folds]
            if None in seen:
                log.warning(
                    "These models do not record which categories they trained on. Rows were "
                    "checked only for elements and labels that the whole data set lacked. Train "
                    "again to have the rest checked."
                )
                rows = new.rows.tolist()
                return {r: "; ".join(dict.fromkeys([*names.get(r, ()), NOT_CHECKED])) for r in rows}
            graphs = new.graphs if new.nodes is None else nodes.one_graph_per_node(new.graphs)
            found = unseen.find(graphs, list(filter(None, seen)), encoding)
            for place in np.flatnonzero(np.isin(new.examples, list(found))):
                names.setdefault(int(new.rows[place]), []).extend(found[new.examples[place]])
        if names:
            log.warning(
                f"{len(names)} rows have a category that training never saw, such as "
                f"{names[min(names)][0]}. Their predictions are guesses; see the column 'unseen'."
            )
        return {row: "; ".join(dict.fromkeys(found)) for row, found in names.items()}
