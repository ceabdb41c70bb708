"""`task=ensemble`: score an ensemble of runs' checkpoints on each fold's held-out examples."""

import logging
from collections.abc import Iterator
from dataclasses import astuple
from statistics import fmean

import numpy as np

from ngnn.data.dataset import Dataset, Split
from ngnn.data.links.network import Network
from ngnn.engine import ensembles
from ngnn.engine.evaluation import Batches
from ngnn.errors import UserError
from ngnn.ops.cpu.process import keep_freed_memory
from ngnn.output_folder import refuse_to_replace
from ngnn.prediction.saved_run import SavedRun, open_runs
from ngnn.runs import identity, records
from ngnn.runs.folder import is_record
from ngnn.runs.records import ENSEMBLE_FILE, Ensemble, EnsembleFold
from ngnn.scoring import results
from ngnn.scoring.held_out import HeldOut
from ngnn.settings.data import metric_function
from ngnn.settings.root import Config

log = logging.getLogger(__name__)

# These settings decide which examples are held out, and how to read a model's outputs.
MUST_AGREE = (
    "split.",
    "train.binary_logits",
    "train.standardize",
    "train.limit",
    "train.eval_limit",
)


def run(config: Config) -> None:
    runs = open_runs(config)
    folds = _common_folds(runs)
    if function := metric_function(runs[0].manifest.metric):
        runs[0].refuse_untrusted([function])
    dataset = runs[0].dataset(
        config.data_dir, config.cache_dir, config.dataset.path, config.dataset.nodes
    )
    run_ids = [saved.record.run_id for saved in runs]
    own_folder = len(runs) == 1 and not config.output_dir
    folder = runs[0].folder.path if own_folder else identity.run_folder(config, "".join(run_ids))
    if not is_record(folder / ENSEMBLE_FILE):
        refuse_to_replace([folder / ENSEMBLE_FILE])
    keep_freed_memory()
    scores = list(_score_folds(runs, _common_splits(runs, folds, dataset), dataset, config))
    unit = results.dataset_info(dataset).unit
    ensemble = Ensemble(
        run_ids=run_ids, metric=dataset.metric, unit=unit, runs=scores, **results.summarise(scores)
    )
    records.write(ensemble, folder / ENSEMBLE_FILE)
    metric = f"{dataset.metric} in {unit}" if unit else dataset.metric
    log.info(f"{metric}: {results.describe(scores)}\nWrote {folder / ENSEMBLE_FILE}")


def _common_folds(runs: list[SavedRun]) -> list[int]:
    first = runs[0].record
    for saved in runs:
        differing = [
            key
            for key, value in first.settings.items()
            if key.startswith(MUST_AGREE) and saved.record.settings.get(key) != value
        ]
        if differing or saved.record.dataset.fingerprint != first.dataset.fingerprint:
            raise UserError(
                f"{saved.folder.path} and {runs[0].folder.path} differ in "
                f"{', '.join(differing) or 'their data'}, so they cannot be scored together. "
                "task=predict can still average them on new graphs."
            )
    folds = sorted(set.intersection(*(set(saved.folds) for saved in runs)))
    if not folds:
        raise UserError("These runs have finished no fold in common. Train the missing folds.")
    if all(sum(len(saved.members(fold)) for saved in runs) == 1 for fold in folds):
        raise UserError(
            f"{runs[0].folder.path} has only one model per fold, too few for an ensemble. "
            "Train with train.ensemble_every=N, or name several runs: checkpoint=[RUN1,RUN2]."
        )
    return folds


def _common_splits(runs: list[SavedRun], folds: list[int], dataset: Dataset) -> dict[int, Split]:
    """Return the stored splits of these folds, which must be the same in every run."""
    first, *others = (saved.splits(dataset) for saved in runs)
    for saved, theirs in zip(runs[1:], others, strict=True):
        for fold in folds:
            if not all(map(np.array_equal, astuple(first[fold]), astuple(theirs[fold]))):
                raise UserError(
                    f"{saved.folder.path} and {runs[0].folder.path} hold out other examples in "
                    f"fold {fold}, so they cannot be scored together."
                )
    return {fold: first[fold] for fold in folds}


def _batches(
    saved: SavedRun, dataset: Dataset, fold: int, ids: np.ndarray, config: Config
) -> Batches:
    if not isinstance(dataset, Network):
        return saved.batches(dataset.graphs, ids, config.cache_dir)
    pairs = dataset.pairs(saved.config.split, fold)
    observed = dataset.observed(saved.config.split, fold)
    graphs = saved.sizing(fold).enclosing.subgraphs(observed, pairs[ids])
    return saved.batches(graphs, np.arange(len(ids)))


def _score_folds(
    runs: list[SavedRun], splits: dict[int, Split], dataset: Dataset, config: Config
) -> Iterator[EnsembleFold]:
    for fold, split in splits.items():
        held_out = HeldOut(dataset, split, runs[0].objective(fold))
        singles, means, sizes = [], [], []
        for saved in (run.of_fold(fold) for run in runs):
            batches = _batches(saved, dataset, fold, held_out.ids, config)
            [single] = saved.outputs([saved.folder.fold(fold).selected], batches)
            singles.append(held_out.score(single))
            means.append(ensembles.mean(saved.outputs(saved.members(fold), batches)))
            sizes.append(len(saved.members(fold)))
        if len({len(votes) for votes in means}) > 1:  # the runs sampled different numbers of votes
            means = [votes.mean(axis=0, keepdims=True) for votes in means]
        together = held_out.score(np.average(means, axis=0, weights=np.divide(sizes, sum(sizes))))
        yield EnsembleFold(
            fold=fold,
            members=sum(sizes),
            valid=fmean(single.valid_score for single in singles),
            test=fmean(single.test_score for single in singles),
            valid_ensemble=together.valid_score,
            test_ensemble=together.test_score,
        )
