"""Reads standard network formats, such as GraphML, into tables, mostly with networkx or SciPy."""

import io
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Number
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ngnn.data.tabular.numerals import NUMERAL
from ngnn.data.tabular.text import TextTable, numbered_lines, read_bytes, read_text, suffix
from ngnn.errors import UserError

MOST_LONE_NODES = 10**6
"""The most isolated nodes that a file may declare. A tiny file could otherwise exhaust memory."""
_WITH_DICTIONARY = r"\S.*?([ \t,;|])\{(?:'.*)?\}[ \t\r]*$"


@dataclass(frozen=True)
class NetworkTables:
    """Holds a network file's content as an edge table and a node table."""

    edges: TextTable
    """The columns `source` and `target`, or `row` and `column`, followed by the attributes."""
    nodes: TextTable | None = None
    """Every node, with its name in the first column and then its attributes."""
    undirected: bool = False
    """True if the file declares its edges undirected."""
    rectangular: bool = False
    """True for a non-square matrix, whose rows and columns are different nodes."""


def read(path: Path) -> NetworkTables | None:
    """Read a file whose suffix or first lines show a network format. Return None for any other."""
    top = read_bytes(path)[:4096].decode(errors="ignore").replace("\0", "").lstrip("\ufeff")
    by_suffix = [each for each in _FORMATS if suffix(path) in each[1]]
    by_content = [each for each in _FORMATS if each[2] and re.match(each[2], top, re.I | re.M)]
    for name, _, _, reader in by_suffix or by_content:
        try:
            with warnings.catch_warnings(
                action="ignore"
            ):  # about ports and styles, which are unused
                tables = reader(path)
        except UserError:
            raise
        except Exception as error:  # the parsers raise errors of every kind on damaged files
            reason = str(error) or "it ends too early"
            raise UserError(f"{path} cannot be read as {name}: {reason}") from None
        if not tables.edges.rows:
            raise UserError(f"{path} holds no edges.")
        return tables
    return None


def _graphml(path: Path) -> NetworkTables:
    import networkx as nx

    content = read_bytes(path)
    if content.count(b"</graph>") > 1 and ElementTree.fromstring(content).findall("{*}graph")[1:]:
        raise ValueError("it holds several graphs. List all edges in a CSV with a column 'graph'.")
    return _tables(path, nx.read_graphml(io.BytesIO(content)))


def _gexf(path: Path) -> NetworkTables:
    import networkx as nx

    return _tables(path, nx.read_gexf(io.BytesIO(read_bytes(path))))


def _gml(path: Path) -> NetworkTables:
    """Read GML. Nodes are named by `label` if all labels differ, and otherwise by `id`."""
    import networkx as nx

    graph = nx.parse_gml(read_text(path), label=None)
    names = {str(label) for _, label in graph.nodes(data="label") if label is not None}
    if len(names) == len(graph):
        graph = nx.relabel_nodes(
            graph, {v: str(attributes.pop("label")) for v, attributes in graph.nodes.items()}
        )
    return _tables(path, graph)


def _pajek(path: Path) -> NetworkTables:
    import networkx as nx

    lines = [line for _, line in numbered_lines(read_text(path)) if line[0] != "%"]
    # Drop empty sections, because networkx would read the next section's heading as an edge.
    lines = [
        line
        for line, below in zip(lines, [*lines[1:], "*"], strict=True)
        if line[0] != "*" or below[0] != "*" or line.lower().startswith("*vertices")
    ]
    at = [number for number, line in enumerate(lines) if line[0] == "*"]
    sections = " ".join(lines[number].split()[0].lower() for number in at)
    if not re.fullmatch(r"\*vertices (\*edges|\*arcs|\*matrix)", sections):
        raise ValueError(f"it needs *Vertices and one of *Edges, *Arcs or *Matrix, not {sections}.")
    size, *first_side = map(int, lines[at[0]].split()[1:])  # a two-mode network has two counts
    vertices = lines[at[0] + 1 : at[1]]
    if not vertices and size <= MOST_LONE_NODES:
        vertices = [f"{number} {number}" for number in range(1, size + 1)]
    graph = nx.parse_pajek([f"*vertices {size}", *vertices, *lines[at[1] :]])
    if len(graph) != size:
        raise ValueError(f"its {size} vertices have {len(graph)} names. Give each its own name.")
    for attributes in graph.nodes.values():
        number = int(attributes.pop("id"))
        attributes.update({"side": int(number > first_side[0])} if first_side else {})
        for drawing in ("x", "y", "shape"):
            attributes.pop(drawing, None)
    return _tables(path, graph)


def _networkx_lines(path: Path) -> list[str]:
    """Return the lines that are not `# ` comments, with NumPy 2's `np.float64(1.0)` as `1.0`."""
    text = re.sub(r"\bnp\.\w+\(([^()]*)\)", r"\1", read_text(path))
    return [line for _, line in numbered_lines(text) if not re.match(r"#(\W|$)", line)]


def _edge_list(path: Path) -> NetworkTables:
    import networkx as nx

    lines = [line for line in _networkx_lines(path) if line[0] != "#" or line[-1] == "}"]
    mark = re.findall(_WITH_DICTIONARY, lines[0])[0]
    graph = nx.parse_edgelist(lines, None, mark.strip(" ") or None, nx.MultiDiGraph)
    if graph.number_of_edges() != len(lines):
        raise ValueError("a line has fewer than two names. Complete or delete it.")
    return replace(_tables(path, graph), nodes=None)


def _adjacency_list(path: Path) -> NetworkTables:
    import networkx as nx

    lines = [line for line in _networkx_lines(path) if line[0] != "#"]
    multiline = any(line.endswith("}") for line in lines)
    parse = nx.parse_multiline_adjlist if multiline else nx.parse_adjlist
    mark = "," if all(" " not in line for line in lines) and "," in "".join(lines) else None
    return _tables(path, parse(iter(lines), "\0", mark, nx.MultiDiGraph))


def _matrix_market(path: Path) -> NetworkTables:
    """Read Matrix Market. Nodes are named by their row or column numbers, from 1."""
    from scipy.io import mminfo, mmread
    from scipy.sparse import coo_array

    content = read_text(path).encode() + b"\n"
    height, width, entries, _, field, _ = mminfo(io.BytesIO(content))
    if field == "complex":
        raise ValueError("its entries are complex numbers. Save real weights instead.")
    if entries > len(content):
        raise ValueError(f"it declares {entries} entries, but is too short to hold them.")
    if max(height, width) > 2 * entries + MOST_LONE_NODES:
        raise ValueError(f"it declares {height} × {width} nodes for only {entries} entries.")
    matrix = coo_array(mmread(io.BytesIO(content)))
    header = ["row", "column", "weight"][: 2 if field == "pattern" else 3]
    cells = zip(*(a.tolist() for a in (matrix.row + 1, matrix.col + 1, matrix.data)), strict=True)
    edges = _table(path, "entry", [dict(zip(header, row, strict=False)) for row in cells])
    nodes: list[dict[str, Any]] = [{"node": number + 1} for number in range(height)]
    if height != width:
        sizes = ("row", height), ("column", width)
        nodes = [{"node": v + 1, "side": side} for side, size in sizes for v in range(size)]
    return NetworkTables(edges, _table(path, "node", nodes), rectangular=height != width)


def _sif(path: Path) -> NetworkTables:
    """Read SIF: each line has a node, a relation and its targets, split at tabs or else spaces."""
    text = read_text(path)
    lines = [line for _, line in numbered_lines(text) if not re.match(r"#(\W|$)", line)]
    rows = [line.split("\t" if "\t" in text else None) for line in lines]
    rows = [row for row in rows if [cell.lower() for cell in row[::2]] != ["source", "target"]]
    if short := next((" ".join(row) for row in rows if len(row) == 2), None):
        raise ValueError(f"the line {short!r} has two cells. Write a node, a relation and a node.")
    edges = [{"source": row[0], "relation": row[1], "target": w} for row in rows for w in row[2:]]
    names = dict.fromkeys(name for row in rows for name in (row[0], *row[2:]))
    nodes = _table(path, "node", [{"node": name} for name in names])
    return NetworkTables(_table(path, "edge", edges), nodes)


def _tables(path: Path, graph: Any) -> NetworkTables:
    """Convert a networkx graph to tables, filling in the file's default attribute values."""
    of_nodes, of_edges = (graph.graph.get(f"{of}_default") or {} for of in ("node", "edge"))
    nodes = [_row({"node": v}, of_nodes | attributes) for v, attributes in graph.nodes.items()]
    shown = {str(row.get("label", row["node"])) for row in nodes}
    numeric = all(map(NUMERAL.fullmatch, shown)) and shown != set(map(str, graph))
    if len(shown) == len(nodes) and not numeric:  # then `label` is a caption, not a class
        nodes = [{key: cell for key, cell in row.items() if key != "label"} for row in nodes]
    edges = [
        _row({"source": v, "target": w}, of_edges | attributes)
        for v, w, attributes in graph.edges(data=True)
    ]
    tables = _table(path, "edge", edges), _table(path, "node", nodes)
    return NetworkTables(*tables, undirected=not graph.is_directed())


def _row(names: dict[str, Any], attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Build a table row, with a column for each number in a list. Other nested values are lost."""
    row = dict(names)
    for key, value in attributes.items():
        key = f"{key} attribute" if key in names else str(key)
        if isinstance(value, list | tuple) and all(isinstance(each, Number) for each in value):
            row |= {f"{key}_{number}": each for number, each in enumerate(value)}
        elif isinstance(value, str | Number):
            row[key] = value
    return row


def _table(path: Path, counting: str, rows: Sequence[Mapping[str, Any]]) -> TextTable:
    header = list(dict.fromkeys(key for row in rows for key in row))
    cells = [[str(row.get(key, "")).strip() for key in header] for row in rows]
    return TextTable(path, "", header, cells, list(range(1, len(rows) + 1)), counting)


_FORMATS: list[tuple[str, tuple[str, ...], str, Callable[[Path], NetworkTables]]] = [
    ("GraphML", (".graphml",), r"\s*<[\s\S]*\bgraphml[\s>]", _graphml),
    ("GEXF", (".gexf",), r"\s*<[\s\S]*\bgexf[\s>]", _gexf),
    ("GML", (".gml",), r"((Creator|Version).*\n)*graph\s*\[", _gml),
    ("Pajek", (".pajek", ".paj"), r"(%.*\n|\r?\n)*\*(network|vertices)\s", _pajek),
    ("Matrix Market", (".mtx",), r"%%MatrixMarket", _matrix_market),
    ("an adjacency list", (".adjlist", ".adj"), r"#.*\n# GMT .*\n#(.*\n)", _adjacency_list),
    ("an edge list of networkx", (), rf"(#.*\n|\r?\n)*{_WITH_DICTIONARY}", _edge_list),
    ("SIF", (".sif",), "", _sif),
]
"""Each format's name, its suffixes, a pattern for the start of its files, and its reader."""
