"""Apply the models of finished runs to new graphs."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from ngnn import data, identity
from ngnn.data import NewGraphs, unseen
from ngnn.errors import UserError
from ngnn.files import atomic
from ngnn.ops.cpu.process import keep_freed_memory
from ngnn.settings.root import Config
from ngnn.training import predictions
from ngnn.training.evaluation import Batches
from ngnn.training.saved import SavedRun, open_runs

EMBEDDINGS_FILE = "embeddings.npz"
NOT_CHECKED = "not checked"

log = logging.getLogger(__name__)


def run(config: Config) -> None:
    if (source := config.dataset.path) is None:
        raise UserError("task=predict needs dataset.path=FILE, the graphs to predict on.")
    runs = open_runs(config)
    inputs = _read_for_each(runs, source, config)
    new = inputs[0]
    table = _output_folder(config, source, runs, new) / "predictions.csv"
    if table.resolve() == source.resolve():
        raise UserError(f"The predictions would overwrite {source}. Choose another output_dir.")

    keep_freed_memory()
    members = []
    for saved, own in zip(runs, inputs, strict=True):
        batches = saved.batches(own.graphs, np.arange(len(own.graphs)))
        for fold in saved.folds:
            objective = saved.objective(fold)
            for votes in saved.outputs(saved.members(fold), batches):
                members.append(predictions.answers(objective, votes.mean(axis=0)))
        if saved is runs[0] and config.predict.embeddings:
            _write_embeddings(saved, batches, new, table.parent)
    columns = [
        column
        for target, *answers in zip(runs[0].manifest.targets, *members, strict=True)
        for column in predictions.target_columns(target, np.stack(answers))
    ]
    predictions.write_table(table, new, columns, _unseen_by_row(runs, inputs))
    if not config.predict.embeddings:  # earlier ones would not match the new rows
        table.with_name(EMBEDDINGS_FILE).unlink(missing_ok=True)
    if new.problems:
        log.warning(
            f"{len(new.problems)} of {len(new.identifiers)} rows have no prediction; the column "
            f"'problem' says why. The first: {new.problems[min(new.problems)]}"
        )
    log.info(f"Wrote {table}: {len(new.rows)} predictions, the mean of {len(members)} model(s)")


def _read_for_each(runs: list[SavedRun], source: Path, config: Config) -> list[NewGraphs]:
    """The input in each run's own features, cut down to the rows that every run can use."""
    column = config.dataset.smiles_column
    column_if_set = None if column == type(config.dataset)().smiles_column else column
    encodings = [saved.manifest.encoding for saved in runs]
    inputs: list[NewGraphs] = []
    for encoding in encodings:
        if (first := encodings.index(encoding)) < len(inputs):
            inputs.append(inputs[first])
        else:
            inputs.append(data.load_new(source, encoding, column_if_set, config.predict.trust))
    problems = {row: reason for new in inputs for row, reason in new.problems.items()}
    return [
        new.without({graph: problems[row] for graph, row in enumerate(new.rows) if row in problems})
        for new in inputs
    ]


def _unseen_by_row(runs: list[SavedRun], inputs: list[NewGraphs]) -> dict[int, str]:
    """The categories of each row that the training graphs of the averaged folds all lack."""
    names: dict[int, list[str]] = {}
    encodings = [saved.manifest.encoding for saved in runs]
    for number, (encoding, new) in enumerate(zip(encodings, inputs, strict=True)):
        categorical = new.graphs.nodes.vocabulary or new.graphs.edges.vocabulary
        if encodings.index(encoding) < number or not categorical:
            continue
        alike = [saved for saved in runs if saved.manifest.encoding == encoding]
        seen = [saved.selected(fold).get("categories") for saved in alike for fold in saved.folds]
        if None in seen:
            log.warning(
                "These models do not record which categories they trained on. Rows were checked "
                "only for elements and labels that the whole data set lacked. Train again to "
                "have the rest checked."
            )
            return dict.fromkeys(new.rows.tolist(), NOT_CHECKED)
        for graph, found in unseen.find(new.graphs, list(filter(None, seen)), encoding).items():
            names.setdefault(int(new.rows[graph]), []).extend(found)
    if names:
        log.warning(
            f"{len(names)} rows have a category that training never saw, such as "
            f"{names[min(names)][0]}. Their predictions are guesses; see the column 'unseen'."
        )
    return {row: "; ".join(dict.fromkeys(found)) for row, found in names.items()}


def _output_folder(config: Config, source: Path, runs: list[SavedRun], new: NewGraphs) -> Path:
    named = config.model_copy(
        update={"dataset": config.dataset.model_copy(update={"name": source.stem})}
    )
    fingerprint = "".join([new.graphs.fingerprint, *(saved.record.run_id for saved in runs)])
    return identity.run_folder(named, fingerprint)


def _write_embeddings(saved: SavedRun, batches: Batches, new: NewGraphs, folder: Path) -> None:
    """From one model only: the embeddings of separately trained models cannot be averaged."""
    saved.model.load_state_dict(saved.selected(saved.folds[0])["model"])
    arrays: dict[str, Any] = {}
    if "graph" in saved.settings.embeddings:
        embeddings = batches.run(saved.model, "embedding").mean(axis=0)
        arrays["graph"] = np.full((len(new.identifiers), embeddings.shape[1]), np.nan, np.float32)
        arrays["graph"][new.rows] = embeddings
    if "node" in saved.settings.embeddings:
        arrays["node"] = batches.embed_nodes(saved.model)[new.nodes_as_given()]
        arrays["node_row"] = np.repeat(new.rows, new.graphs.num_nodes)
    with atomic(folder / EMBEDDINGS_FILE) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)
    log.info(f"Wrote {folder / EMBEDDINGS_FILE}")
