"""The terms of ReIGN(2), from which both layers and their refinements are built.

They act on a grid `x[s, v]`, the state of node `v` in subgraph `s`. docs/models.md gives each
term's formula. The paper is https://arxiv.org/abs/2206.11140.
"""

from typing import NamedTuple


class Term(NamedTuple):
    """Describes a term as three stages: gather states, pass messages, and broadcast."""

    gather: str
    """Which states are selected or pooled from the grid."""
    along: str | None
    """The edges that messages pass along. A term that has them is called local."""
    give: str
    """How the result is broadcast back to the copies."""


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
