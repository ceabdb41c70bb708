"""The settings under which a stored run reads an edge list as it did in training."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ngnn.data.dataset import Target
from ngnn.data.edge_list import headers, network_files, network_formats
from ngnn.data.edge_list.raw_table import RawTable
from ngnn.data.tabular import labels
from ngnn.data.tabular.numerals import NUMERAL
from ngnn.data.tabular.text import plain
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

AS_VERSION_2 = {"bipartite": False, "non_edges": []}
"""Version 0.2 knew one kind of node, and took every row as an edge."""


def as_trained(
    settings: DatasetSettings, trained: Sequence[Target], encoding: Mapping[str, Any]
) -> DatasetSettings:
    """Spells out what a run of version 0.2 assumed of its files. Later runs need nothing."""
    if "reading" in encoding or not settings.path:
        return settings
    decided = AS_VERSION_2 | _assumed(settings.path, settings)
    decided["features"] = list(encoding["node_columns"])
    decided["edge_features"] = list(encoding["edge_columns"])
    if settings.targets:
        kinds = {plain(t.name): "classes" if t.classes else "values" for t in trained}
        decided["label_kind"] = [kinds.get(plain(name), "auto") for name in settings.targets]
    return settings.model_copy(update=decided)


def for_new_files(files: Mapping[str, Any], encoding: Mapping[str, Any]) -> DatasetSettings:
    """Returns the settings for files to predict on. `files` has the fields of `NetworkFiles`."""
    path, decided = files["edges"], dict(encoding["read_as"])
    reading = encoding.get("reading")
    decided |= {"bipartite": reading["bipartite"]} if reading else AS_VERSION_2
    if "revision" not in encoding:
        layouts = [*encoding["node_columns"].values(), *encoding["edge_columns"].values()]
        names = [name for categories in layouts for name in categories or ()]
        decided["missing"] = [*decided["missing"], *labels.missing_in_old_run(names)]
    given = {k: v for k, v in files.items() if v is not None and k not in ("edges", "decimal")}
    settings = DatasetSettings(
        reader="edges", level=encoding["level"], path=path, **decided | given
    )
    if not (reading or settings.ends) and path.name == Path(encoding["files"][0]).name:
        return settings.model_copy(update=_assumed(path, settings))
    return settings


def _assumed(path: Path, settings: DatasetSettings) -> dict[str, Any]:
    """Returns the `header` and `ends` that version 0.2 guessed, where today's rules differ."""
    if network_formats.read(path):
        return {}
    try:
        layout = network_files.from_tables(path, settings)[0].layout
    except UserError:  # where this version asks, that one took the first two columns
        raw, header = RawTable.read(path, headers.names_ends), settings.header
        if header is None:
            first, below = raw.first[:2], {name for row in raw.table.rows[1:] for name in row[:2]}
            header = not any(map(NUMERAL.fullmatch, raw.first)) and below.isdisjoint(first)
            header = header or raw.word_over_numbers(range(2, len(raw.first)))
        top = raw.first if header else raw.table.header
        columns = headers.end_columns(top) or headers.candidates(top)[:2]
        return {"header": header, "ends": [column + 1 for column in columns]}
    # It passed over a header in a comment, unless that named a source.
    named = headers.SOURCE.fullmatch(plain(layout["ends"][0]))
    return {} if layout["header"] or layout["bare"] or named else {"ends": [1, 2]}
