"""Apply the models of finished runs to new graphs."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ngnn.data import NewGraphs
from ngnn.data.edge_list import new_network
from ngnn.data.tabular.text import some
from ngnn.errors import UserError
from ngnn.files import write_json
from ngnn.ops.cpu.process import keep_freed_memory
from ngnn.output_folder import OutputFolder
from ngnn.prediction import evaluate
from ngnn.prediction.explanations import Explanation
from ngnn.prediction.missing_links import LinkPredictor
from ngnn.prediction.predictor import Predictor
from ngnn.prediction.saved_run import SavedRun, open_runs
from ngnn.prediction.sheet import Sheet, write_csv
from ngnn.runs import identity
from ngnn.settings.root import Config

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
    pairs = predictor.read(source, config.dataset) if source else []
    asked = repr([(pair.source, pair.target, pair.graph) for pair in pairs])
    folder = _output_folder(config, predictor.runs, asked)
    folder.claim([TABLE_FILE])
    keep_freed_memory()
    columns = predictor.scored(pairs) if source else predictor.best_missing()
    with folder.writing(TABLE_FILE) as path:
        write_csv(path, list(columns.items()))
    folder.remove(EXTRA_FILES)
    table = folder.path / TABLE_FILE
    if problems := list(filter(None, columns.get("problem", ()))):
        log.warning(f"{len(problems)} of {len(pairs)} pairs have no score:\n{some(problems)}")
    log.info(f"Wrote {table}: the scores of {len(columns['score']) - len(problems)} pairs")


def _predict(config: Config, predictor: Predictor) -> None:
    inputs = _inputs(config, predictor)
    new = inputs[0]
    folder = _output_folder(config, predictor.runs, new.graphs.fingerprint + _names(new))
    table = folder.path / TABLE_FILE
    truth = evaluate.read_truth(new, predictor.runs[0], config.dataset)
    wanted = {
        SCORES_FILE: truth,
        SHARES_FILE: config.predict.explain,
        PAGE_FILE: config.predict.explain and new.smiles,
        EMBEDDINGS_FILE: config.predict.embeddings,
    }
    folder.claim([TABLE_FILE, *filter(wanted.get, wanted)])

    keep_freed_memory()
    sheet = predictor.sheet(inputs)
    with folder.writing(TABLE_FILE) as path:
        sheet.write(path)
    folder.remove(EXTRA_FILES)  # earlier ones would not match the new rows
    if truth:
        _write_scores(folder, evaluate.marks(sheet, truth))
    if config.predict.explain:
        _write_explanation(folder, predictor.explanation(inputs), sheet)
    if config.predict.embeddings:
        _write_embeddings(folder, predictor.embeddings(new))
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
        keys = {"nodes", "header", "decimal", "ends", "bipartite", "non_edges", "sheet"}
        anew = given.model_dump(include=keys, exclude_defaults=True)
        return predictor.read(replace(files, **anew))
    if source := config.dataset.path:
        column = config.dataset.smiles_column
        usual = column == type(config.dataset)().smiles_column
        return predictor.read(
            source, None if usual else column, given.parent, given.decimal, given.sheet
        )
    if predictor.level == "node":
        return predictor.own_nodes(config.data_dir, config.cache_dir)
    raise UserError("task=predict needs dataset.path=FILE, the graphs to predict on.")


def _names(new: NewGraphs) -> str:
    """Graphs that are alike may still go by other names, or be asked about other nodes."""
    return "" if new.nodes is None and not new.node_names else repr(new.identifiers)


def _output_folder(config: Config, runs: Sequence[SavedRun], fingerprint: str) -> OutputFolder:
    source = config.dataset.path
    name = source.stem if source else runs[0].record.dataset.name
    named = config.model_copy(update={"dataset": config.dataset.model_copy(update={"name": name})})
    run_ids = [saved.record.run_id for saved in runs]
    folder = identity.run_folder(named, "".join([fingerprint, *run_ids]))
    written = [(folder / file).resolve() for file in (TABLE_FILE, *EXTRA_FILES)]
    for file in filter(None, (source, config.dataset.nodes)):
        if file.resolve() in written:
            raise UserError(f"The predictions would overwrite {file}. Choose another output_dir.")
    return OutputFolder(folder)


def _write_scores(folder: OutputFolder, marks: evaluate.Marks) -> None:
    with folder.writing(SCORES_FILE) as path:
        write_json(path, marks)
    for name, scores in marks.items():
        log.info(evaluate.describe(name, scores))
    log.info(f"Wrote {folder.path / SCORES_FILE}")


def _write_explanation(folder: OutputFolder, explanation: Explanation, sheet: Sheet) -> None:
    with folder.writing(SHARES_FILE) as path:
        write_csv(path, explanation.columns())
    log.info(f"Wrote {folder.path / SHARES_FILE}")
    if explanation.new.smiles:
        from ngnn.prediction import gallery  # imports RDKit

        folder.write_text(PAGE_FILE, gallery.page(explanation, sheet))
        log.info(f"Wrote {folder.path / PAGE_FILE}")


def _write_embeddings(folder: OutputFolder, arrays: dict[str, Any]) -> None:
    with folder.writing(EMBEDDINGS_FILE) as path, path.open("wb") as file:
        np.savez(file, **arrays)
    log.info(f"Wrote {folder.path / EMBEDDINGS_FILE}")
