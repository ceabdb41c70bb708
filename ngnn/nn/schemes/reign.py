"""ReIGN(2), from Frasca et al.: a layer written as a list of terms on the grid x[s,v]."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from torch import Tensor, nn

from ngnn.bags import Reads
from ngnn.nn.encoder import Encoder, Inputs
from ngnn.nn.features import Edges
from ngnn.nn.gnn import BaseGNN
from ngnn.nn.schemes.base import HEAD, STACK_SETTINGS, Scheme, make_head
from ngnn.nn.steps import layer_steps, projection
from ngnn.ops import Bag, BatchNorm, Block, Dropout, State, grid
from ngnn.ops.sparse import Relation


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


@dataclass
class Views:
    """The three stages of a term, on one bag."""

    bag: Bag

    def gather(self, what: str, x: Tensor, how: str) -> Tensor:
        bag, rows = self.bag, self.bag.grid
        ways: dict[str, Callable[[], Tensor]] = {
            "copies": lambda: x,
            "roots": lambda: rows.to_subgraphs(x, "centre"),
            "rows": lambda: rows.to_subgraphs(x, how),
            "columns": lambda: rows.by_node.pool(x, how),
            "diagonal": lambda: bag.by_root.pool(rows.to_subgraphs(x, "centre"), "sum"),
            "diagonal_total": lambda: bag.by_graph.pool(rows.to_subgraphs(x, "centre"), how),
            "total": lambda: rows.by_graph.pool(x, how),
        }
        return ways[what]()

    def block(self, along: str) -> Block:
        if along == "column":
            return self._vertical
        return (self.bag if along == "subgraph" else self.bag.plain).block(0)

    def give(self, to: str, y: Tensor) -> Tensor:
        bag, rows = self.bag, self.bag.grid
        ways: dict[str, Callable[[], Tensor]] = {
            "same": lambda: y,
            "transposed": lambda: self._transposed.sum(y),
            "row": lambda: rows.by_subgraph.spread(y),
            "column": lambda: rows.by_node.spread(y),
            "column_of_root": lambda: rows.by_node.spread(bag.by_root.pool(y, "sum")),
            "row_of_node": lambda: rows.by_subgraph.spread(bag.by_root.spread(y)),
            "graph": lambda: rows.by_graph.spread(y),
        }
        return ways[to]()

    @cached_property
    def _vertical(self) -> Block:
        return grid.vertical(self.bag)

    @cached_property
    def _transposed(self) -> Relation:
        return grid.transposed(self.bag)


class Branch(nn.Module):
    """One term with its map: `steps`, or for a local term without them, the base GNN's layer."""

    def __init__(
        self,
        gnn: BaseGNN,
        in_channels: int,
        edges: Edges,
        term: str,
        reduce: str = "sum",
        steps: Sequence[str] | None = None,
        norm: bool = False,
        target: str = "all",
    ) -> None:
        super().__init__()
        self.term, self.reduce, self.target = TERMS[term], reduce, target
        self.reads = Reads(frozenset(() if target == "all" else {"root"}))
        self.convolves = self.term.along is not None and steps is None
        if self.convolves:
            self.map: nn.Module = gnn.conv(in_channels, gnn.width, edges)
        else:
            self.map = layer_steps(steps or ["linear"], in_channels, gnn.width)
        self.norm = BatchNorm(gnn.width) if norm else None

    def forward(self, x: Tensor, views: Views) -> Tensor:
        gather, along, give = self.term
        y = views.gather(gather, x, self.reduce)
        if along is None:
            y = self.map(y)
        elif self.convolves:
            y = self.map(y, views.block(along))
        else:
            y = self.map(views.block(along).neighbours.reduce(y, self.reduce))
        mask = None
        if self.target != "all":
            is_root = views.bag.grid.is_root
            mask = is_root if self.target == "diagonal" else 1 - is_root
        if self.norm:  # over the rows that the map ran on, less the copies that get nothing
            y = self.norm(y, mask if gather == "copies" else None)
        y = views.give(give, y)
        return y if mask is None else y * mask[:, None]


class ReIGN(Scheme):
    """Each layer is the sum of `terms`, followed by the base GNN's steps, dropout and residual."""

    title = "ReIGN(2)"
    ignores = STACK_SETTINGS - {"after"}

    def __init__(
        self,
        inputs: Inputs,
        gnn: BaseGNN,
        num_outputs: int,
        terms: Sequence[Mapping[str, Any]],
        subgraph_pool: str = "mean",
        graph_pool: str = "mean",
        head: Sequence[str] = HEAD,
    ) -> None:
        super().__init__()
        self.subgraph_pool, self.graph_pool, self.depth = subgraph_pool, graph_pool, gnn.layers
        self.encoder = Encoder(inputs)
        widths = gnn.widths(gnn.width if gnn.residual else self.encoder.out_channels)[:-1]
        self.entry = projection(self.encoder.out_channels, widths[0])
        self.layers = nn.ModuleList(
            nn.ModuleList(Branch(gnn, width, inputs.edges, **term) for term in terms)
            for width in widths
        )
        self.afters = nn.ModuleList(layer_steps(gnn.after, gnn.width, gnn.width) for _ in widths)
        self.dropout, self.residual = Dropout(gnn.dropout), gnn.residual
        self.head = make_head(head, gnn.width, num_outputs)

    def states(self, bag: Bag) -> list[State]:
        x, views = self.entry(self.encoder(bag)), Views(bag)
        for branches, after in zip(self.layers, self.afters, strict=True):
            y = self.dropout(after(sum(branch(x, views) for branch in branches.children())))
            x = x + y if self.residual else y
        return [State(x, bag.grid)]
