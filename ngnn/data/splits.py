"""Splits a data set into training, validation and test examples.

Folds must be the same on every machine. So every sort here is stable, and random numbers come from
`RandomState`, whose stream NumPy keeps the same in all versions.
"""

from dataclasses import replace

import numpy as np

from ngnn import ragged
from ngnn.data.dataset import Dataset, Split
from ngnn.data.links.network import DEFAULT_FOLDS, Network
from ngnn.data.nodes import MANY_GRAPHS
from ngnn.errors import UserError
from ngnn.settings.data import SplitSettings


def folds(dataset: Dataset, settings: SplitSettings) -> dict[int, Split]:
    """Check and return the splits that `split.only` selects, by fold. A fixed split is fold 0."""
    if np.isnan(dataset.y).all():
        raise UserError(
            f"{dataset.name} has no labels to train on. For a table, name the label columns "
            "with dataset.targets=[COLUMN]. Unlabelled graphs suit task=distinguish."
        )
    if all(target.classes for target in dataset.targets) and not np.any(
        np.fmax.reduce(dataset.y) > np.fmin.reduce(dataset.y)
    ):
        raise UserError(f"{dataset.name} has only one class, so there is nothing to learn.")
    splits = every_fold(dataset, settings)
    for fold, split in enumerate(splits):
        for part, graphs in vars(split).items():
            if not len(graphs):
                raise UserError(
                    f"Fold {fold} of {dataset.name} has no {part} {dataset.level}s. "
                    f"Use more {dataset.level}s, other split fractions or another split.kind."
                )
    if settings.only is None:
        return dict(enumerate(splits))
    only = [settings.only] if isinstance(settings.only, int) else sorted(settings.only)
    if not only or only[-1] >= len(splits):
        raise UserError(
            f"split.only={settings.only}: {dataset.name} has the folds 0 to {len(splits) - 1}."
        )
    return {fold: splits[fold] for fold in only}


def every_fold(dataset: Dataset, settings: SplitSettings) -> list[Split]:
    """Return the splits of all folds, regardless of `split.only`."""
    if isinstance(dataset, Network):
        return dataset.splits(settings)
    if dataset.level == "node":
        return _split_nodes(dataset, settings)
    return _split_examples(dataset, settings, "graphs")


def _split_examples(dataset: Dataset, settings: SplitSettings, noun: str) -> list[Split]:
    """Split the rows of `dataset.y`. `noun` is what error messages call them."""
    kind = _resolved_kind(dataset, settings)
    if kind == "given":
        if settings.kind == "auto" and settings.validation == "held_out":
            raise UserError("split.validation=held_out applies to folds; set split.folds too.")
        return [_given_split(dataset, settings.seed)]
    count = settings.folds or DEFAULT_FOLDS
    # Whole groups are assigned to the parts. By default, each example is a group of its own.
    group = np.unique(_groups(dataset, kind), return_inverse=True)[1]
    sizes = np.bincount(group)
    if len(sizes) < max(count, 3):
        what = "scaffolds" if kind == "scaffold" else f"{noun}, counting pairs and repeats once"
        raise UserError(
            f"{dataset.name} has {len(sizes)} {what}, too few for split.folds={count}. "
            f"Use fewer folds or more {noun}."
        )
    strata = _classes(dataset, group, count, noun) if kind == "stratified" else np.zeros(len(sizes))
    if count == 1:
        splits = [_single_split(kind, sizes, strata, settings)]
    else:
        tests = _test_folds(kind, sizes, strata, count, settings.seed)
        splits = [_fold(kind, tests, fold, strata, settings) for fold in range(count)]
    return [
        Split(*(np.flatnonzero(np.isin(group, part)) for part in vars(split).values()))
        for split in splits
    ]


def _split_nodes(dataset: Dataset, settings: SplitSettings) -> list[Split]:
    """Split the labelled nodes. If there are many graphs, each graph's nodes stay together.

    Unlabelled nodes are in no part, but models still read their features.
    """
    labelled = np.flatnonzero(~np.isnan(dataset.y).all(axis=1))
    graph = ragged.owners(dataset.graphs.node_ptr)[labelled]
    given = dataset.given_split and Split(
        *(np.flatnonzero(np.isin(labelled, part)) for part in vars(dataset.given_split).values())
    )
    groups = graph if len(np.unique(graph)) >= MANY_GRAPHS else None
    examples = replace(
        dataset, level="graph", y=dataset.y[labelled], given_split=given, groups=groups
    )
    if settings.kind == "auto" and _resolved_kind(examples, settings) == "ordered":
        settings = settings.model_copy(update={"kind": "random"})
    splits = _split_examples(examples, settings, "labelled nodes" if groups is None else "graphs")
    return [Split(*(labelled[part] for part in vars(split).values())) for split in splits]


def _resolved_kind(dataset: Dataset, settings: SplitSettings) -> str:
    if settings.kind != "auto":
        return settings.kind
    if dataset.given_split and settings.folds is None:
        return "given"
    if dataset.groups is not None:
        return "ordered"
    return "stratified" if len(dataset.targets) == 1 and dataset.targets[0].classes else "random"


def _given_split(dataset: Dataset, seed: int) -> Split:
    """Return the data's own split. A missing validation part takes a tenth of training."""
    split = dataset.given_split
    if split is None:
        raise UserError(
            f"{dataset.name} has no split of its own. Choose another split.kind, or give it one. "
            "For a table, name its column with dataset.split_column. For dataset=pyg, let the "
            "_target_ return (train, valid, test), or give the data get_idx_split(), masks such "
            "as train_mask, or indices such as train_idx."
        )
    if len(split.valid):
        return split
    group = _groups(dataset, "given")[split.train]
    chosen = np.random.RandomState(seed).permutation(np.unique(group))[::10]
    valid = np.sort(split.train[np.isin(group, chosen)])
    return replace(split, train=np.setdiff1d(split.train, valid), valid=valid)


def _groups(dataset: Dataset, kind: str) -> np.ndarray:
    """Return a key for each example. Examples with equal keys must stay in one part."""
    first = np.arange(len(dataset.y)) if dataset.same_molecule is None else dataset.same_molecule
    if kind != "scaffold":
        return first if dataset.groups is None else dataset.groups
    if dataset.smiles is None:
        raise UserError(
            "split.kind=scaffold needs dataset=smiles or dataset=chembl. "
            "An OGB set's own split, split.kind=given, is already by scaffold."
        )
    from ngnn.data.chem.molecules import scaffolds

    return scaffolds(dataset.smiles)[first]


def _classes(dataset: Dataset, group: np.ndarray, count: int, noun: str) -> np.ndarray:
    """Return each group's first label of the first target. No label counts as a class."""
    target = dataset.targets[0]
    if not target.classes:
        raise UserError(f"{target.name!r} has no classes to stratify. Use split.kind=random.")
    order = np.argsort(np.isnan(dataset.y[:, 0]), kind="stable")
    first = order[np.unique(group[order], return_index=True)[1]]
    classes = np.nan_to_num(dataset.y[first, 0], nan=len(target.classes)).astype(np.int64)
    for name, size in zip(target.classes, np.bincount(classes), strict=False):
        if 0 < size < count:
            raise UserError(
                f"Class {name!r} of {target.name!r} has {size} distinct {noun} in {dataset.name}, "
                f"too few for {count} stratified folds. Lower split.folds, merge the class "
                "into another, or use split.kind=random."
            )
    return classes


def _single_split(
    kind: str, sizes: np.ndarray, strata: np.ndarray, settings: SplitSettings
) -> Split:
    """Split the groups once, by `split.valid_fraction` and `split.test_fraction`."""
    fractions = [settings.valid_fraction, settings.test_fraction]
    limits = np.cumsum([1 - sum(fractions), *fractions])
    part = np.zeros(len(sizes), np.int64)
    if kind == "scaffold":
        # MoleculeNet's rule: common scaffolds train, so that the test set holds the rare ones.
        filled = np.zeros(3)
        for group in np.argsort(sizes, kind="stable")[::-1]:
            fits = np.cumsum(filled) + sizes[group] <= limits * sizes.sum() + 1e-6
            part[group] = np.argmax(fits)
            filled[part[group]] += sizes[group]
    else:
        random = np.random.RandomState(settings.seed)
        for stratum in np.unique(strata):
            members = np.flatnonzero(strata == stratum)
            if kind != "ordered":
                random.shuffle(members)
            part[members] = np.searchsorted(limits * len(members), np.arange(len(members)) + 0.5)
    return Split(*(np.flatnonzero(part == number) for number in range(3)))


def _test_folds(
    kind: str, sizes: np.ndarray, strata: np.ndarray, count: int, seed: int
) -> list[np.ndarray]:
    groups = np.arange(len(sizes))
    if kind == "ordered":
        return np.array_split(groups, count)
    if kind == "random":
        return np.array_split(np.random.RandomState(seed).permutation(groups), count)
    if kind == "stratified":
        fold = _stratified(strata, count, np.random.RandomState(seed))
    else:
        fold = _balanced(sizes, count)
    return [groups[fold == number] for number in range(count)]


def _balanced(sizes: np.ndarray, count: int) -> np.ndarray:
    """Assign each group, from the largest down, to the fold that has the fewest graphs so far.

    Ties go to the earlier group and fold. scikit-learn's `GroupKFold` follows the same rule, but
    its order of equal groups depends on its version and on the processor.
    """
    fold, filled = np.empty(len(sizes), np.int64), [0] * count
    for group in np.argsort(-sizes, kind="stable"):
        fold[group] = lightest = filled.index(min(filled))
        filled[lightest] += sizes[group]
    return fold


def _stratified(strata: np.ndarray, count: int, random: np.random.RandomState) -> np.ndarray:
    """Return the folds of scikit-learn's `StratifiedKFold`, without its slow import."""
    fold, dealt = np.empty(len(strata), np.int64), 0
    for stratum in dict.fromkeys(strata.tolist()):
        members = np.flatnonzero(strata == stratum)
        fold[members] = random.permutation(np.sort((dealt + np.arange(len(members))) % count))
        dealt += len(members)
    return fold


def _fold(
    kind: str, tests: list[np.ndarray], fold: int, strata: np.ndarray, settings: SplitSettings
) -> Split:
    test = tests[fold]
    rest = np.setdiff1d(np.arange(len(strata)), test)
    if settings.validation == "held_out":
        valid = test
    elif kind == "ordered":
        valid = np.array_split(rest, len(tests))[fold]
    elif len(tests) == 2:  # the previous fold is all that there is to train on
        valid = rest[np.argsort(strata[rest], kind="stable")][::5]
    else:
        valid = tests[fold - 1]
    return Split(np.setdiff1d(rest, valid), valid, test)
