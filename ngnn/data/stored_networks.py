"""The settings under which a stored run reads an edge list as it did in training."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ngnn.data import labels, network_formats
from ngnn.data.dataset import Target
from ngnn.data.named import headers, listings
from ngnn.data.named.raw_table import RawTable
from ngnn.data.named.selection import WEIGHTS
from ngnn.data.numerals import NUMERAL
from ngnn.data.text import plain
from ngnn.errors import UserError
from ngnn.settings.data import DatasetSettings


def as_trained(
    settings: DatasetSettings, trained: Sequence[Target], encoding: Mapping[str, Any]
) -> DatasetSettings:
    """Spells out what a run of version 0.2 assumed of its files. Later runs need nothing."""
    if "reading" in encoding or not settings.path:
        return settings
    decided, columns = _assumed(settings.path, settings.header, settings.sheet)
    if settings.level == "link":
        weights = [name for name in columns if plain(name) in WEIGHTS][:1]
        varying = [
            name for name in weights if len({*map(labels.comparable_form, columns[name])}) > 1
        ]
        features = varying if settings.edge_features is None else settings.edge_features
        decided |= {"split_column": None, "edge_features": features}
    else:
        decided["features"] = list(encoding["node_columns"])
        decided["edge_features"] = list(encoding["edge_columns"])
        if settings.targets:
            kinds = {plain(t.name): "classes" if t.classes else "values" for t in trained}
            decided["label_kind"] = [kinds.get(plain(name), "auto") for name in settings.targets]
    return settings.model_copy(update=decided)


def for_new_files(files: Mapping[str, Any], encoding: Mapping[str, Any]) -> DatasetSettings:
    """Returns the settings for files to predict on. `files` has the fields of `NetworkFiles`."""
    path, decided = files["edges"], dict(encoding["read_as"])
    if reading := encoding.get("reading"):
        decided["bipartite"] = reading["bipartite"]
    else:
        decided |= {"bipartite": False, "non_edges": []}
        if path.name == Path(encoding["files"][0]).name and not files["ends"]:
            decided |= _assumed(path, files["header"], files["sheet"])[0]
    if "revision" not in encoding:
        layouts = [*encoding["node_columns"].values(), *encoding["edge_columns"].values()]
        names = [name for categories in layouts for name in categories or ()]
        decided["missing"] = [*decided["missing"], *labels.missing_in_old_run(names)]
    given = {k: v for k, v in files.items() if v is not None and k not in ("edges", "decimal")}
    return DatasetSettings(reader="edges", level=encoding["level"], path=path, **decided | given)


def _assumed(
    path: Path, header: bool | None, sheet: str | None
) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """Returns the keys that stand for the guesses of version 0.2, and the other columns' cells."""
    decided: dict[str, Any] = {"bipartite": False, "non_edges": []}
    if found := network_formats.read(path):
        return decided, {name: found.edges.column(name).cells for name in found.edges.header[2:]}
    raw = RawTable.read(path, headers.names_ends, sheet=sheet)
    try:
        edges = listings.edges(raw, header)
    except UserError:  # where this version asks, that one took the first two columns
        if header is None:
            header = not any(map(NUMERAL.fullmatch, raw.first[:2]))
            header = header and {*raw.first[:2]}.isdisjoint(
                name for row in raw.table.rows[1:] for name in row[:2]
            )
        top = raw.first if header else raw.table.header
        ends = _first_two(top)
        edges = listings.edges(raw, header, ends=ends)
        decided |= {"header": header, "ends": ends}
    named = "source", "src", "from", "origin", "sender"
    if edges.layout["header"] or plain(edges.names[0].name).startswith(named):
        return decided, {column.name: column.cells for column in edges.others}
    # It passed over any other header in a comment, and took the third column as the weight.
    edges = listings.edges(raw, False, ends=[1, 2])
    weight = {"weight": edges.others[0].cells} if edges.others else {}
    return decided | ({} if edges.layout["bare"] else {"ends": [1, 2]}), weight


def _first_two(header: Sequence[str]) -> list[int]:
    source, target = headers.find(header, headers.SOURCE), headers.find(header, headers.TARGET)
    named = [] if source is None or target is None else [source, target]
    columns = named or headers.end_columns(header) or headers.candidates(header)[:2]
    return [column + 1 for column in columns]
