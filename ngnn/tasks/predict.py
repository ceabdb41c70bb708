"""Apply the models of finished runs to new graphs."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ngnn.data import NewGraphs
from ngnn.data.edge_list import new_network
from ngnn.data.encoding import EdgeListEncoding
from ngnn.data.tabular.text import list_first
from ngnn.errors import UserError
from ngnn.files import write_json
from ngnn.ops.cpu.process import keep_freed_memory
from ngnn.output_folder import OutputFolder
from ngnn.prediction import evaluate
from ngnn.prediction.explanations import Explanation
from ngnn.prediction.missing_links import LinkPredictor
from ngnn.prediction.predictor import Predictor
from ngnn.prediction.saved_run import SavedRun, open_runs
from ngnn.prediction.table import PredictionTable, write_csv
from ngnn.runs import identity
from ngnn.settings.root import Config

TABLE_FILE = "predictions.csv"
EMBEDDINGS_FILE, SCORES_FILE = "embeddings.npz", "scores.json"
EXPLANATIONS_FILE, PAGE_FILE = "explanations.csv", "explanations.html"
EXTRA_FILES = EMBEDDINGS_FILE, SCORES_FILE, EXPLANATIONS_FILE, PAGE_FILE

log = logging.getLogger(__name__)


def run(config: Config) -> None:
    runs = open_runs(config)
    if config.dataset.nodes and not isinstance(runs[0].manifest.encoding, EdgeListEncoding):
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
        log.warning(f"{len(problems)} of {len(pairs)} pairs have no score:\n{list_first(problems)}")
    log.info(f"Wrote {table}: the scores of {len(columns['score']) - len(problems)} pairs")


def _predict(config: Config, predictor: Predictor) -> None:
    inputs = _inputs(config, predictor)
    new = inputs[0]
    folder = _output_folder(config, predictor.runs, new.graphs.fingerprint + _names(new))
    table = folder.path / TABLE_FILE
    truth = evaluate.read_truth(new, predictor.runs[0], config.dataset)
    wanted = {
        SCORES_FILE: truth,
        EXPLANATIONS_FILE: config.predict.explain,
        PAGE_FILE: config.predict.explain and new.smiles,
        EMBEDDINGS_FILE: config.predict.embeddings,
    }
    folder.claim([TABLE_FILE, *filter(wanted.get, wanted)])

    keep_freed_memory()
    predictions = predictor.table(inputs)
    with folder.writing(TABLE_FILE) as path:
        write_csv(path, predictions.all_columns())
    folder.remove(EXTRA_FILES)  # those of an earlier prediction would not match the new rows
    if truth:
        scores = evaluate.score_predictions(predictions, truth)
        with folder.writing(SCORES_FILE) as path:
            write_json(path, scores)
        for name, of_target in scores.items():
            log.info(evaluate.describe(name, of_target))
    if config.predict.explain:
        _write_explanation(folder, predictor.explanation(inputs), predictions)
    if config.predict.embeddings:
        arrays: dict[str, Any] = predictor.embeddings(new)
        with folder.writing(EMBEDDINGS_FILE) as path, path.open("wb") as file:
            np.savez(file, **arrays)
    for name in filter(wanted.get, wanted):
        log.info(f"Wrote {folder.path / name}")
    if new.problems:
        log.warning(
            f"{len(new.problems)} of {len(new.identifiers)} rows have no prediction; the column "
            f"'problem' says why. The first: {new.problems[min(new.problems)]}"
        )
    models = sum(len(saved.members(fold)) for saved in predictor.runs for fold in saved.folds)
    log.info(f"Wrote {table}: {len(new.rows)} predictions, the mean of {models} model(s)")


def _inputs(config: Config, predictor: Predictor) -> list[NewGraphs]:
    given, first = config.dataset, predictor.runs[0]
    if isinstance(first.manifest.encoding, EdgeListEncoding):
        files = (
            new_network.NetworkFiles(given.path)
            if given.path
            else new_network.trained_on(first.config.dataset, first.manifest.encoding)
        )
        keys = {"nodes", "header", "decimal", "ends", "bipartite", "non_edges", "sheet"}
        overrides = given.model_dump(include=keys, exclude_defaults=True)
        return predictor.read(replace(files, **overrides))
    if source := config.dataset.path:
        is_default = given.smiles_column == type(given)().smiles_column
        column = None if is_default else given.smiles_column
        return predictor.read(source, column, given.parent, given.decimal, given.sheet)
    if predictor.level == "node":
        return predictor.own_nodes(config.data_dir, config.cache_dir)
    raise UserError("task=predict needs dataset.path=FILE, the graphs to predict on.")


def _names(new: NewGraphs) -> str:
    """Return the input's names, which give equal graphs with other names another folder."""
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


def _write_explanation(folder: OutputFolder, result: Explanation, table: PredictionTable) -> None:
    with folder.writing(EXPLANATIONS_FILE) as path:
        write_csv(path, result.columns())
    if result.new.smiles:
        from ngnn.prediction import gallery  # imports RDKit

        folder.write_text(PAGE_FILE, gallery.page(result, table))
