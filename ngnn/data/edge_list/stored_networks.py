"""Builds the settings under which a stored run reads an edge list as it did in training."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ngnn.data.dataset import Target
from ngnn.data.edge_list import headers, network_files, network_formats
from ngnn.data.edge_list.raw_table import RawTable
from ngnn.data.encoding import EdgeListEncoding
from ngnn.data.tabular import labels
from ngnn.data.tabular.numerals import NUMERAL
from ngnn.data.tabular.text import plain
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings

AS_VERSION_2 = {"bipartite": False, "non_edges": []}
"""Version 0.2 had no bipartite networks, and treated every row as an edge."""


def as_trained(
    settings: DatasetSettings, trained: Sequence[Target], encoding: EdgeListEncoding
) -> DatasetSettings:
    """Return the settings with version 0.2's assumptions made explicit, if the run is that old."""
    if encoding.reading or not settings.path:
        return settings
    decided = AS_VERSION_2 | _assumed(settings.path, settings)
    decided["features"] = list(encoding.node_columns)
    decided["edge_features"] = list(encoding.edge_columns)
    if settings.targets:
        kinds = {plain(t.name): "classes" if t.classes else "values" for t in trained}
        decided["label_kind"] = [kinds.get(plain(name), "auto") for name in settings.targets]
    return settings.model_copy(update=decided)


def for_new_files(files: Mapping[str, Any], encoding: EdgeListEncoding) -> DatasetSettings:
    """Return the settings for files to predict on. `files` has the fields of `NetworkFiles`."""
    path, decided = files["edges"], encoding.read_as.model_dump()
    reading = encoding.reading
    decided |= {"bipartite": reading["bipartite"]} if reading else AS_VERSION_2
    if encoding.revision is None:
        decided["missing"] = [*decided["missing"], *labels.missing_in_old_run(encoding.categories)]
    given = {k: v for k, v in files.items() if v is not None and k not in ("edges", "decimal")}
    settings = DatasetSettings(reader="edges", level=encoding.level, path=path, **decided | given)
    if not (reading or settings.ends) and path.name == Path(encoding.files[0]).name:
        return settings.model_copy(update=_assumed(path, settings))
    return settings


def _assumed(path: Path, settings: DatasetSettings) -> dict[str, Any]:
    """Return the `header` and `ends` that version 0.2 guessed, where the current rules differ."""
    if network_formats.read(path):
        return {}
    try:
        layout = network_files.from_tables(path, settings)[0].layout
    except UserError:  # where the current rules ask, version 0.2 took the first two columns
        raw, header = RawTable.read(path, headers.is_edge_header), settings.header
        if header is None:
            first, below = raw.first[:2], {name for row in raw.table.rows[1:] for name in row[:2]}
            header = not any(map(NUMERAL.fullmatch, raw.first)) and below.isdisjoint(first)
            header = header or raw.word_over_numbers(range(2, len(raw.first)))
        top = raw.first if header else raw.table.header
        columns = headers.end_columns(top) or headers.candidates(top)[:2]
        return {"header": header, "ends": [column + 1 for column in columns]}
    # Version 0.2 ignored a header in a comment, unless it named a source column.
    named = headers.SOURCE.fullmatch(plain(layout["ends"][0]))
    return {} if layout["header"] or layout["bare"] or named else {"ends": [1, 2]}
