"""Chooses the source fold that each fold starts from, and counts the test examples it has seen."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ngnn.data import loading, matching, transforms
from ngnn.data.dataset import Dataset, Split
from ngnn.data.links.network import Network
from ngnn.errors import UserError
from ngnn.runs import network_file, stored_folds
from ngnn.runs.folder import RunFolder
from ngnn.runs.records import FoldStart, Manifest
from ngnn.runs.training_set import TrainingSet
from ngnn.scoring.held_out import held_out_ids, training_ids
from ngnn.settings.data import DatasetSettings, SplitSettings
from ngnn.settings.root import Config
from ngnn.settings.training import TrainSettings
from ngnn.training.transfer import Meaning


@dataclass(frozen=True)
class _Comparison:
    """Holds keys that are equal for equal examples: the source's by its fold, and ours by ours."""

    trained: dict[int, np.ndarray]
    validated: dict[int, np.ndarray]
    tested: list[np.ndarray]
    matched_by: str
    same_folds: bool = False
    """True if the source split the same examples into the same folds."""


class _UnknownError(Exception):
    """Says why the source's examples cannot be compared with this run's."""


def choose_starts(
    source: RunFolder, config: Config, manifest: Manifest, dataset: Dataset, folds: Sequence[Split]
) -> list[FoldStart | None]:
    """Choose for each fold the source fold that has seen the fewest of its test examples.

    Args:
        source: The run that `train.init` names.
        config: The new run's config.
        manifest: The new run's manifest.
        dataset: The new run's data.
        folds: All folds of the new run.

    Returns:
        Each fold's start. It is None if the source has the same folds but has not finished this
        one, since any other has trained on its test examples.
    """
    record = source.finished_record()
    finished, unknown = [run.fold for run in record.runs], ""
    try:
        compared = _compare(source, finished, config, manifest, dataset, folds)
    except _UnknownError as error:
        compared, unknown = None, str(error)

    def start(fold: int, origin: int) -> FoldStart:
        found = FoldStart(run_id=record.run_id, fold=origin, unknown=unknown)
        found.tested = len(held_out_ids(dataset, folds[fold], config.train)[1])
        if compared:
            tested, found.matched_by = compared.tested[fold], compared.matched_by
            trained = np.isin(tested, compared.trained[origin])
            found.overlap = int(trained.sum())
            found.validated = int(
                np.isin(tested[~trained], compared.validated.get(origin, [])).sum()
            )
        return found

    def best(fold: int) -> FoldStart | None:
        if compared and compared.same_folds:
            return start(fold, fold) if fold in finished else None
        usual = fold if fold in finished else finished[fold % len(finished)]
        starts = (start(fold, origin) for origin in finished)
        return min(starts, key=lambda each: (each.overlap or 0, each.validated, each.fold != usual))

    return [best(fold) for fold in range(len(folds))]


def _compare(
    source: RunFolder,
    finished: list[int],
    config: Config,
    manifest: Manifest,
    dataset: Dataset,
    folds: Sequence[Split],
) -> _Comparison:
    stored = source.manifest()
    settings = DatasetSettings.model_validate(stored.config["dataset"])
    split = SplitSettings.model_validate(stored.config["split"])
    limits = {k: v for k, v in stored.config["train"].items() if k in ("limit", "limit_to")}
    tests = [held_out_ids(dataset, each, config.train)[1] for each in folds]
    if settings.level != config.dataset.level:
        raise _UnknownError(f"the source's examples are {settings.level}s")
    try:
        theirs = _source_data(source, settings, config, dataset)
        their_folds = stored_folds.every_fold(source, theirs, split)
    except (UserError, OSError) as error:
        molecules = TrainingSet.read(source.path)
        if molecules is None or dataset.smiles is None:
            cause = str(error).splitlines()[0].rstrip(".")
            raise _UnknownError(f"the source's data cannot be read again ({cause})") from None
        return _of_stored_molecules(source, molecules, finished, list(dataset.smiles), tests)
    train = TrainSettings(**limits)
    trained = {fold: training_ids(theirs, their_folds[fold], train) for fold in finished}
    validated = {fold: their_folds[fold].valid for fold in finished}
    if settings.level == "graph":
        same_graphs = theirs.graphs.fingerprint == dataset.graphs.fingerprint
        place = np.arange(len(dataset.y)) if same_graphs else None
    elif (place := matching.node_places(theirs, dataset)) is None:
        raise _UnknownError(f"{settings.level}s of different networks cannot be matched")
    elif isinstance(dataset, Network) and isinstance(theirs, Network):
        ours = [_pair_keys(dataset.pairs(config.split, k)[ids]) for k, ids in enumerate(tests)]
        return _of_links(theirs, split, their_folds, finished, place, ours)
    if place is not None:
        same_folds = _equal([place[each.test] for each in their_folds], [f.test for f in folds])
        # With the same folds, a graph that the data repeat is in this run's own training part too.
        if same_folds or settings.level == "node":
            trained = {fold: place[ids] for fold, ids in trained.items()}
            validated = {fold: place[ids] for fold, ids in validated.items()}
            return _Comparison(
                trained, validated, tests, "their place in the same data", same_folds
            )
    (old, new), matched_by = _keys(theirs, stored, dataset, manifest)
    return _Comparison(
        {fold: old[ids] for fold, ids in trained.items()},
        {fold: old[ids] for fold, ids in validated.items()},
        [new[ids] for ids in tests],
        matched_by,
    )


def _source_data(
    source: RunFolder, settings: DatasetSettings, config: Config, dataset: Dataset
) -> Dataset:
    """Return the source's data. Code that only the source's files name is never run."""
    stored = source.manifest()
    if settings.level == "link":
        return network_file.read(source)
    old_scaffolds = stored.config["split"]["kind"] == "scaffold" and not stored.encoding.revision
    if old_scaffolds and not all(
        source.fold(f).held_out_if_intact() for f in source.recorded_folds()
    ):
        raise UserError("its version did not store its scaffold folds")
    if stored.job.dataset.fingerprint == dataset.fingerprint:
        return dataset
    if settings.target:
        raise UserError(f"that would run {settings.target}")
    transforms.refuse_foreign(settings.transforms)
    if settings.path and config.dataset.path and not settings.path.exists():
        moved = {key: getattr(config.dataset, key) for key in ("path", "nodes")}
        with suppress(UserError):  # this run may read the source's file, in another place
            return _read_as_trained(settings.model_copy(update=moved), stored, config)
    return _read_as_trained(settings, stored, config)


def _read_as_trained(settings: DatasetSettings, stored: Manifest, config: Config) -> Dataset:
    found = loading.load_as_trained(
        settings, config.data_dir, config.cache_dir, stored.targets, stored.encoding
    )
    if found.fingerprint != stored.job.dataset.fingerprint:
        raise UserError(f"{settings.path or settings.name} has changed")
    return replace(found, encoding=stored.encoding)


def _of_stored_molecules(
    source: RunFolder,
    molecules: TrainingSet,
    finished: list[int],
    smiles: list[str],
    tests: list[np.ndarray],
) -> _Comparison:
    old, new = matching.molecule_keys(molecules.smiles), matching.molecule_keys(smiles)
    answers = {fold: source.fold(fold).held_out_if_intact() for fold in finished}
    return _Comparison(
        {fold: old[molecules.trained[fold]] for fold in finished},
        {fold: old[each.ids[each.valid]] for fold, each in answers.items() if each},
        [new[ids] for ids in tests],
        "canonical SMILES",
    )


def _of_links(
    theirs: Network,
    their_split: SplitSettings,
    their_folds: Sequence[Split],
    finished: list[int],
    place: np.ndarray,
    tested: list[np.ndarray],
) -> _Comparison:
    old = [_pair_keys(place[theirs.pairs(their_split, k)]) for k in range(len(their_folds))]
    trained, validated = dict[int, np.ndarray](), dict[int, np.ndarray]()
    for fold in finished:  # a model of links also sees every edge of its observed network
        observed = _pair_keys(place[theirs.observed(their_split, fold).edge_index.T])
        trained[fold] = np.union1d(old[fold][their_folds[fold].train], observed)
        validated[fold] = old[fold][their_folds[fold].valid]
    same_folds = _equal([pairs[f.test] for pairs, f in zip(old, their_folds, strict=True)], tested)
    return _Comparison(trained, validated, tested, "their ends in the same network", same_folds)


def _pair_keys(pairs: np.ndarray) -> np.ndarray:
    return pairs.min(axis=1).astype(np.int64) << 32 | pairs.max(axis=1)


def _keys(
    theirs: Dataset, stored: Manifest, ours: Dataset, manifest: Manifest
) -> tuple[list[np.ndarray], str]:
    """Return a key for each graph of both data sets, and what the keys compare."""
    if theirs.smiles is not None and ours.smiles is not None:
        both = list(theirs.smiles), list(ours.smiles)
        return [matching.molecule_keys(smiles) for smiles in both], "canonical SMILES"
    sets = theirs.graphs, ours.graphs
    names = [Meaning(each, each.summary).categories("node") for each in (stored, manifest)]
    # A benchmark's chirality follows the order of the atoms, so it is never compared.
    common = {name[:2] for name in names[0]} & {name[:2] for name in names[1]}
    common -= {("smiles", ("chirality", False))}
    labels = []
    for graphs, each in zip(sets, names, strict=True):
        hashes = np.array([hash(name) * (name[:2] in common) for name in each], np.int64)
        starts = np.cumsum([0, *graphs.nodes.vocabulary])[:-1]
        labels.append(hashes[graphs.nodes.codes + starts].sum(axis=1))
    matched_by = "isomorphism" + ", with the nodes' categories" * bool(common)
    return matching.graph_keys(sets, labels), matched_by


def _equal(these: Sequence[np.ndarray], those: Sequence[np.ndarray]) -> bool:
    return len(these) == len(those) and all(
        np.array_equal(np.sort(a), np.sort(b)) for a, b in zip(these, those, strict=True)
    )
