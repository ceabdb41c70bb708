"""Reading a stored run's data again, by the rules of the version that trained it."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ngnn.data.dataset import Dataset, Target
from ngnn.data.tabular import labels, measurements, table_files
from ngnn.data.tabular.text import plain, suffix
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

REVISION = 1
"""Marks the encodings of runs that read their files by today's rules."""
UNITS_HEADER = re.compile(r"(.*?) ?\b(units?)")


def is_old(encoding: Mapping[str, Any]) -> bool:
    """Says whether a run with this encoding was trained before version 0.3."""
    return "revision" not in encoding


def as_trained(
    settings: DatasetSettings, trained: Sequence[Target], encoding: Mapping[str, Any]
) -> DatasetSettings:
    """Spells out what a run decided about a user's own data, so that no reader asks again."""
    kinds = {"classes" if target.classes else "values" for target in trained}
    of_format_1 = encoding["format"] == "smiles" and not encoding.get("cip")
    decided: dict[str, Any] = {
        "label_kind": kinds.pop() if len(kinds) == 1 else settings.label_kind,
        "bounds": "exact" if of_format_1 else settings.bounds or "as_written",
        "unit": settings.unit or "any",
        "parent": encoding.get("parent", False),
    }
    if is_old(encoding):
        layouts = [encoding.get(f"{of}_columns", {}) for of in ("node", "edge")]
        names = [name for each in layouts for known in each.values() for name in known or ()]
        names += [name for target in trained for name in target.classes]
        decided["missing"] = [*settings.missing, *labels.missing_in_old_run(names)]
        decided["unit"] = "any"  # `restored` applies the unit
        if settings.reader == "smiles" and settings.path:
            decided["sheet"] = _first_sheet(settings.path, encoding["smiles_column"])
    return settings.model_copy(update=decided)


def restored(dataset: Dataset, unit: str | None, encoding: Mapping[str, Any]) -> Dataset:
    """Applies those rules of earlier versions for which there is no setting."""
    if is_old(encoding) and unit not in (None, "any"):
        dataset = _in_unit(dataset, str(unit))
    if dataset.smiles is not None and not encoding.get("cip"):  # a run of format 1
        from ngnn.data.chem.molecules import from_smiles

        graphs = from_smiles(dataset.smiles.tolist(), cip=False).graphs
        dataset = replace(dataset, graphs=graphs, same_molecule=None)
    return dataset


def _first_sheet(path: Path, column: str) -> str | None:
    """Version 0.2 read the first sheet with the molecules' column, even a hidden one."""
    if suffix(path) in table_files.WORKBOOKS:
        for sheet in table_files.open_workbook(path).worksheets:
            with suppress(UserError):  # the sheet is empty
                if table_files.headed(table_files.starts(path, sheet=sheet.title), column):
                    return str(sheet.title)
    return None


def _in_unit(dataset: Dataset, unit: str) -> Dataset:
    """Version 0.2 ignored letter case, and matched a header such as `Ki units` by substring."""
    table, y = dataset.table, np.array(dataset.y)
    assert table is not None
    stems = {found[1]: h for h in table.header if (found := UNITS_HEADER.fullmatch(plain(h)))}
    for column, target in enumerate(dataset.targets):
        own = sorted((s for s in stems if s and s in plain(target.name)), key=len, reverse=True)
        names = [stems[stem] for stem in (*own, *measurements.GENERAL_STEMS) if stem in stems]
        if names and not target.classes:
            units = [measurements.spelling(c.casefold()) for c in table.column(names[0]).cells]
            y[np.array(units) != measurements.spelling(unit.casefold()), column] = np.nan
    bounds = None if dataset.bounds is None else dataset.bounds * ~np.isnan(y)
    return replace(dataset, y=y, bounds=bounds if np.any(bounds) else None)
