"""Reads a stored run's data again, by the rules of the version that trained it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ngnn.data.dataset import Dataset, Target
from ngnn.data.encoding import EdgeListEncoding, FeatureEncoding, SmilesEncoding
from ngnn.data.tabular import labels, measurements, table_files
from ngnn.data.tabular.text import plain, suffix
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

UNITS_HEADER = re.compile(r"(.*?) ?\b(units?)")


def is_old(encoding: FeatureEncoding) -> bool:
    """Return whether a run with this encoding was trained before version 0.3."""
    return encoding.revision is None


def as_trained(
    settings: DatasetSettings, trained: Sequence[Target], encoding: FeatureEncoding
) -> DatasetSettings:
    """Return the settings with the run's decisions made explicit, so that no reader asks again."""
    kinds = {"classes" if target.classes else "values" for target in trained}
    of_format_1 = isinstance(encoding, SmilesEncoding) and not encoding.cip
    decided: dict[str, Any] = {
        "label_kind": kinds.pop() if len(kinds) == 1 else settings.label_kind,
        "bounds": "exact" if of_format_1 else settings.bounds or "as_written",
        "unit": settings.unit or "any",
        "parent": isinstance(encoding, SmilesEncoding) and encoding.parent,
    }
    if is_old(encoding):
        names = encoding.categories if isinstance(encoding, EdgeListEncoding) else []
        names += [name for target in trained for name in target.classes]
        decided["missing"] = [*settings.missing, *labels.missing_in_old_run(names)]
        decided["unit"] = "any"  # `restored` applies the unit
        if isinstance(encoding, SmilesEncoding) and settings.path:
            decided["sheet"] = _first_sheet(settings.path, encoding.smiles_column)
    return settings.model_copy(update=decided)


def restored(dataset: Dataset, unit: str | None, encoding: FeatureEncoding) -> Dataset:
    """Apply the rules of earlier versions that no setting can express."""
    if is_old(encoding) and unit not in (None, "any"):
        dataset = _in_unit(dataset, str(unit))
    of_format_1 = isinstance(encoding, SmilesEncoding) and not encoding.cip
    if of_format_1 and dataset.smiles is not None:
        from ngnn.data.chem.molecules import from_smiles

        graphs = from_smiles(dataset.smiles.tolist(), cip=False).graphs
        dataset = replace(dataset, graphs=graphs, same_molecule=None)
    return dataset


def _first_sheet(path: Path, column: str) -> str | None:
    """Return the sheet that version 0.2 read: the first with this column, even a hidden one."""
    if suffix(path) in table_files.WORKBOOKS:
        for sheet in table_files.open_workbook(path).worksheets:
            with suppress(UserError):  # the sheet is empty
                candidates = table_files.header_candidates(path, sheet=sheet.title)
                if table_files.find_header(candidates, column):
                    return str(sheet.title)
    return None


def _in_unit(dataset: Dataset, unit: str) -> Dataset:
    """Filter by unit as version 0.2 did, ignoring case and matching headers by substring."""
    table, y = dataset.table, np.array(dataset.y)
    assert table is not None
    stems = {found[1]: h for h in table.header if (found := UNITS_HEADER.fullmatch(plain(h)))}
    for column, target in enumerate(dataset.targets):
        own = sorted((s for s in stems if s and s in plain(target.name)), key=len, reverse=True)
        names = [stems[stem] for stem in (*own, *measurements.GENERAL_STEMS) if stem in stems]
        if names and not target.classes:
            cells = table.column(names[0]).cells
            units = [measurements.normalised_unit(cell.casefold()) for cell in cells]
            y[np.array(units) != measurements.normalised_unit(unit.casefold()), column] = np.nan
    bounds = None if dataset.bounds is None else dataset.bounds * ~np.isnan(y)
    return replace(dataset, y=y, bounds=bounds if np.any(bounds) else None)
