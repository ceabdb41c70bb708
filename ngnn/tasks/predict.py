"""Apply the models of finished runs to new graphs."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from ngnn import identity
from ngnn.data import NewGraphs
from ngnn.errors import UserError
from ngnn.files import atomic, write_json, write_text
from ngnn.ops.cpu.process import keep_freed_memory
from ngnn.prediction import marking
from ngnn.prediction.explanations import Explanation
from ngnn.prediction.predictor import Predictor
from ngnn.prediction.sheet import Sheet, write_csv
from ngnn.settings.root import Config
from ngnn.training.saved import open_runs

EMBEDDINGS_FILE, SCORES_FILE = "embeddings.npz", "scores.json"
SHARES_FILE, PAGE_FILE = "explanations.csv", "explanations.html"

log = logging.getLogger(__name__)


def run(config: Config) -> None:
    predictor, source = Predictor(open_runs(config)), config.dataset.path
    inputs = _inputs(config, predictor)
    new = inputs[0]
    name = source.stem if source else predictor.runs[0].record.dataset.name
    folder = _output_folder(config, name, predictor, new)
    table = folder / "predictions.csv"
    extras = [folder / name for name in (EMBEDDINGS_FILE, SCORES_FILE, SHARES_FILE, PAGE_FILE)]
    if source and source.resolve() in [path.resolve() for path in (table, *extras)]:
        raise UserError(f"The predictions would overwrite {source}. Choose another output_dir.")
    truth = marking.read_truth(new, predictor.runs[0], config.dataset)

    keep_freed_memory()
    sheet = predictor.sheet(inputs)
    sheet.write(table)
    for path in extras:  # earlier ones would not match the new rows
        path.unlink(missing_ok=True)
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
    if source := config.dataset.path:
        column = config.dataset.smiles_column
        usual = column == type(config.dataset)().smiles_column
        return predictor.read(source, None if usual else column, config.dataset.parent)
    if predictor.level == "node":
        return predictor.own_nodes(config.data_dir, config.cache_dir)
    raise UserError("task=predict needs dataset.path=FILE, the graphs to predict on.")


def _output_folder(config: Config, name: str, predictor: Predictor, new: NewGraphs) -> Path:
    named = config.model_copy(update={"dataset": config.dataset.model_copy(update={"name": name})})
    runs = [saved.record.run_id for saved in predictor.runs]
    return identity.run_folder(named, "".join([new.graphs.fingerprint, *runs]))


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
