"""Apply the models of finished runs to new graphs."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ngnn import identity
from ngnn.data import NewGraphs
from ngnn.data.named import new_network
from ngnn.data.text import some
from ngnn.errors import UserError
from ngnn.files import atomic, write_json, write_text
from ngnn.ops.cpu.process import keep_freed_memory
from ngnn.prediction import marking
from ngnn.prediction.explanations import Explanation
from ngnn.prediction.missing_links import LinkPredictor
from ngnn.prediction.predictor import Predictor
from ngnn.prediction.sheet import Sheet, write_csv
from ngnn.settings.root import Config
from ngnn.training.saved import SavedRun, open_runs

TABLE_FILE = "predictions.csv"
EMBEDDINGS_FILE, SCORES_FILE = "embeddings.npz", "scores.json"
SHARES_FILE, PAGE_FILE = "explanations.csv", "explanations.html"
EXTRA_FILES = EMBEDDINGS_FILE, SCORES_FILE, SHARES_FILE, PAGE_FILE

log = logging.getLogger(__name__)


def run(config: Config) -> None:
    runs = open_runs(config)
    if config.dataset.nodes and runs[0].manifest.encoding["format"] != "edges":
        raise UserError(
            "Only a run on the nodes or graphs of dataset=edges reads dataset.nodes. Leave it out."
        )
    if runs[0].config.dataset.level == "link":
        _predict_links(config, LinkPredictor(runs))
    else:
        _predict(config, Predictor(runs))


def _predict_links(config: Config, predictor: LinkPredictor) -> None:
    if config.predict.embeddings or config.predict.explain or config.dataset.targets:
        raise UserError(
            "A run on links only scores pairs. Leave out predict.embeddings, predict.explain "
            "and dataset.targets."
        )
    source = config.dataset.path
    pairs = predictor.read(source, config.dataset.header) if source else []
    asked = repr([(pair.source, pair.target, pair.graph) for pair in pairs])
    folder = _output_folder(config, predictor.runs, asked)
    keep_freed_memory()
    columns = predictor.scored(pairs) if source else predictor.best_missing()
    write_csv(table := folder / TABLE_FILE, list(columns.items()))
    if problems := list(filter(None, columns.get("problem", ()))):
        log.warning(f"{len(problems)} of {len(pairs)} pairs have no score:\n{some(problems)}")
    log.info(f"Wrote {table}: the scores of {len(columns['score']) - len(problems)} pairs")


def _predict(config: Config, predictor: Predictor) -> None:
    inputs = _inputs(config, predictor)
    new = inputs[0]
    folder = _output_folder(config, predictor.runs, new.graphs.fingerprint + _names(new))
    table = folder / TABLE_FILE
    truth = marking.read_truth(new, predictor.runs[0], config.dataset)

    keep_freed_memory()
    sheet = predictor.sheet(inputs)
    sheet.write(table)
    for name in EXTRA_FILES:  # earlier ones would not match the new rows
        (folder / name).unlink(missing_ok=True)
    if truth:
        _write_scores(folder / SCORES_FILE, marking.marks(sheet, truth))
    if config.predict.explain:
        _write_explanation(folder, predictor.explanation(inputs), sheet)
    if config.predict.embeddings:
        _write_arrays(folder / EMBEDDINGS_FILE, predictor.embeddings(new))
    if new.problems:
        log.warning(
            f"{len(new.problems)} of {len(new.identifiers)} rows have no prediction; the column "
            f"'problem' says why. The first: {new.problems[min(new.problems)]}"
        )
    models = sum(len(saved.members(fold)) for saved in predictor.runs for fold in saved.folds)
    log.info(f"Wrote {table}: {len(new.rows)} predictions, the mean of {models} model(s)")


def _inputs(config: Config, predictor: Predictor) -> list[NewGraphs]:
    given, first = config.dataset, predictor.runs[0]
    if first.manifest.encoding["format"] == "edges":
        files = (
            new_network.NetworkFiles(given.path)
            if given.path
            else new_network.trained_on(first.config.dataset, first.manifest.encoding)
        )
        anew = given.model_dump(include={"nodes", "header", "decimal"}, exclude_none=True)
        return predictor.read(replace(files, **anew))
    if source := config.dataset.path:
        column = config.dataset.smiles_column
        usual = column == type(config.dataset)().smiles_column
        return predictor.read(source, None if usual else column, given.parent, given.decimal)
    if predictor.level == "node":
        return predictor.own_nodes(config.data_dir, config.cache_dir)
    raise UserError("task=predict needs dataset.path=FILE, the graphs to predict on.")


def _names(new: NewGraphs) -> str:
    """Graphs that are alike may still go by other names, or be asked about other nodes."""
    return "" if new.nodes is None and not new.node_names else repr(new.identifiers)


def _output_folder(config: Config, runs: Sequence[SavedRun], fingerprint: str) -> Path:
    source = config.dataset.path
    name = source.stem if source else runs[0].record.dataset.name
    named = config.model_copy(update={"dataset": config.dataset.model_copy(update={"name": name})})
    run_ids = [saved.record.run_id for saved in runs]
    folder = identity.run_folder(named, "".join([fingerprint, *run_ids]))
    written = [(folder / file).resolve() for file in (TABLE_FILE, *EXTRA_FILES)]
    for file in filter(None, (source, config.dataset.nodes)):
        if file.resolve() in written:
            raise UserError(f"The predictions would overwrite {file}. Choose another output_dir.")
    return folder


def _write_scores(path: Path, marks: marking.Marks) -> None:
    write_json(path, marks)
    for name, scores in marks.items():
        shown = [f"{key} {value:.4g}" for key, value in scores.items() if value is not None]
        log.info(f"{name!r}, over {scores['labels']} labels: {', '.join(shown[1:]) or 'no score'}")
    log.info(f"Wrote {path}")


def _write_explanation(folder: Path, explanation: Explanation, sheet: Sheet) -> None:
    write_csv(folder / SHARES_FILE, explanation.columns())
    log.info(f"Wrote {folder / SHARES_FILE}")
    if explanation.new.smiles:
        from ngnn.prediction import gallery  # imports RDKit

        write_text(folder / PAGE_FILE, gallery.page(explanation, sheet))
        log.info(f"Wrote {folder / PAGE_FILE}")


def _write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)
    log.info(f"Wrote {path}")
