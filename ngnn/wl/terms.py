"""The terms of ReIGN(2), in which a layer on the grid x[s,v] and its refinement are written."""

from typing import NamedTuple


class Term(NamedTuple):
    """A term gathers states, convolves them if it is local, and hands them out to the copies."""

    gather: str
    along: str | None
    give: str


TERMS = {
    "I": Term("copies", None, "same"),
    "T": Term("copies", None, "transposed"),
    "HL": Term("copies", "subgraph", "same"),
    "VL": Term("copies", "column", "same"),
    "HL_T": Term("copies", "subgraph", "transposed"),
    "VL_T": Term("copies", "column", "transposed"),
    "Rs": Term("roots", None, "row"),
    "Rv": Term("roots", None, "column_of_root"),
    "HG": Term("rows", None, "row"),
    "HG_T": Term("rows", None, "column_of_root"),
    "VG": Term("columns", None, "column"),
    "VG_T": Term("columns", None, "row_of_node"),
    "VGL": Term("columns", "graph", "column"),
    "DL": Term("diagonal", "graph", "column"),
    "DG": Term("diagonal_total", None, "graph"),
    "AG": Term("total", None, "graph"),
}
WITHOUT_ROOTS = frozenset({"I", "HL", "HG", "VG", "VGL", "AG"})
"""The terms that are defined for any policy and layout."""
