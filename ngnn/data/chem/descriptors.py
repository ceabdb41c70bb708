"""Descriptors of whole molecules: columns of the user's table, and those that RDKit computes."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ngnn.data.cache import folder_for
from ngnn.data.dataset import Dataset, NewGraphs
from ngnn.data.encoding import CellFormat, DescriptorEncoding, FeatureEncoding, SmilesEncoding
from ngnn.data.tabular import labels
from ngnn.data.tabular.text import Column, column_index
from ngnn.errors import UserError
from ngnn.files import cached_arrays
from ngnn.settings.data import DatasetSettings

log = logging.getLogger(__name__)

RDKIT = "rdkit"
MAX_ATOMS = 300
"""A larger molecule gets no RDKit descriptors, since several take cubic time in the atoms."""
MORGAN_RADIUS, MORGAN_BINS = 2, 2048


def attach(
    dataset: Dataset,
    settings: DatasetSettings,
    cache_dir: Path,
    trained: FeatureEncoding | None = None,
) -> Dataset:
    """Add the descriptors that `dataset.descriptors` names: the user's columns, then RDKit's.

    `trained` is a stored run's encoding. It fixes the list of RDKit's descriptors, which grows from
    version to version.
    """
    if not settings.descriptors or "descriptors" in settings.unused():
        return dataset
    wanted = [name for name in settings.descriptors if name != RDKIT]
    if wanted and dataset.table is None:
        raise UserError(f"{dataset.name} has no further columns. Use dataset.descriptors={RDKIT}.")
    own = {c.name: c for c in map(dataset.table.column, wanted)} if dataset.table else {}
    if leaked := own.keys() & {target.name for target in dataset.targets}:
        raise UserError(f"{min(leaked)!r} is a target, so it cannot be in dataset.descriptors too.")
    parts = []
    names: list[str] = []
    for name, column in own.items():
        values, problems = _numbers(column, settings)
        if problems:
            raise UserError(
                f"{problems[min(problems)]}. Correct or empty the cell. For categories, give a "
                "column of 0 and 1 for each."
            )
        if np.isnan(values).all():
            raise UserError(f"The descriptor {name!r} holds no number. Leave it out.")
        parts.append(values)
    if RDKIT in settings.descriptors:
        assert dataset.smiles is not None
        stored = isinstance(trained, SmilesEncoding) and trained.descriptors
        names = stored.rdkit if stored else rdkit_names()
        parts.append(rdkit_descriptors(dataset.smiles.tolist(), names, cache_dir))
    read_as = CellFormat(missing=settings.missing, decimal=settings.decimal)
    kept = DescriptorEncoding(columns=list(own), read_as=read_as, rdkit=names)
    if dataset.table and own:
        kept = kept.updated(separator=dataset.table.separator)
    graphs = replace(dataset.graphs, descriptors=np.column_stack(parts).astype(np.float32))
    assert dataset.encoding
    return replace(dataset, graphs=graphs, encoding=dataset.encoding.updated(descriptors=kept))


def attach_to_new(new: NewGraphs, trained: DescriptorEncoding, decimal: str | None) -> NewGraphs:
    """Add the descriptors that a model trained on to new molecules.

    Without `decimal`, training's decimal mark is used if the file has training's separator.
    """
    read_as, header = trained.read_as, [column.name for column in new.other_columns]
    if decimal or any(column.separator != trained.separator for column in new.other_columns):
        read_as = read_as.updated(decimal=decimal)
    settings = DatasetSettings(**read_as.model_dump())
    try:
        places = [column_index(name, header, "The input") for name in trained.columns]
    except UserError as error:
        raise UserError(f"{error} The model reads it as one of its dataset.descriptors.") from None
    read = [_numbers(new.other_columns[place].take(new.rows), settings) for place in places]
    parts = [values for values, _ in read]
    if names := trained.rdkit:
        parts.append(rdkit_descriptors([new.smiles[row] for row in new.rows.tolist()], names))
    descriptors = np.column_stack(parts).astype(np.float32)
    new = replace(new, graphs=replace(new.graphs, descriptors=descriptors))
    return new.without({graph: why for _, problems in read for graph, why in problems.items()})


def rdkit_names() -> list[str]:
    from rdkit.Chem.Descriptors import descList

    # Ipc spans dozens of orders of magnitude; AvgIpc stands for it.
    return [name for name, _ in descList if name != "Ipc"]


def rdkit_descriptors(
    smiles: Sequence[str], names: Sequence[str], cache_dir: Path | None = None
) -> np.ndarray:
    """Return the named descriptors as `[molecules, names]`, with NaN where RDKit has no value."""
    from rdkit.Chem.Descriptors import descList

    functions = dict(descList)
    if lacking := set(names) - functions.keys():
        raise UserError(
            f"The model reads the descriptor {min(lacking)}, which RDKit {version('rdkit')} lacks. "
            "Install the version that it was trained with."
        )

    def value(name: str, mol: Any) -> float:
        try:
            found = functions[name](mol) if mol.GetNumAtoms() <= MAX_ATOMS else np.nan
        except (ArithmeticError, LookupError, RuntimeError, ValueError):  # as for some metals
            return np.nan
        return found if abs(found) < 1e30 else np.nan

    row_type = np.dtype((np.float32, len(names)))
    return _table(smiles, lambda mol: [value(n, mol) for n in names], row_type, names, cache_dir)


def morgan_counts(smiles: Sequence[str], cache_dir: Path | None = None) -> np.ndarray:
    """Return Morgan count fingerprints, as uint8 `[molecules, MORGAN_BINS]`."""
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    count = GetMorganGenerator(MORGAN_RADIUS, fpSize=MORGAN_BINS).GetCountFingerprintAsNumPy
    row_type, options = np.dtype((np.uint8, MORGAN_BINS)), (MORGAN_RADIUS, MORGAN_BINS)
    return _table(smiles, lambda mol: count(mol).clip(max=255), row_type, options, cache_dir)


def _table(
    smiles: Sequence[str],
    describe: Callable[[Any], Any],
    row_type: np.dtype,
    options: object,
    cache_dir: Path | None,
) -> np.ndarray:
    """Return one row per molecule from `describe`, cached if there is a `cache_dir`."""
    from rdkit import rdBase

    from ngnn.data.chem.molecules import in_canonical_order

    def compute() -> dict[str, np.ndarray]:
        texts = tqdm(smiles, "Describing molecules", delay=2, disable=None)
        with rdBase.BlockLogs():
            rows = (describe(in_canonical_order(text)) for text in texts)
            return {"table": np.fromiter(rows, row_type, len(smiles))}

    if cache_dir is None:
        return compute()["table"]
    key = hashlib.sha256("\n".join(smiles).encode()).hexdigest(), options, version("rdkit")
    return cached_arrays(folder_for(cache_dir, [], key), compute)["table"]


def _numbers(column: Column, settings: DatasetSettings) -> tuple[np.ndarray, dict[int, str]]:
    """Parse a column, and return a message for each cell that is not a number."""
    values, odd = labels.plain_numbers(column, settings)
    if gaps := int(np.isnan(values).sum()) - len(odd):
        log.warning(
            f"{gaps} of {len(values)} rows lack the descriptor {column.name!r}. "
            "The mean of the training rows takes its place."
        )
    what = f"in the descriptor {column.name!r} is not a number"
    return values, {row: f"{column.place(row)}: {column.cells[row]!r} {what}" for row in odd}
