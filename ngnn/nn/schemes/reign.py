"""ReIGN(2): a layer written as a list of terms."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import Field, model_validator
from torch import Tensor, nn

from ngnn.bags import Reads
from ngnn.batch.bag_views import node_size, transposed, vertical
from ngnn.nn.encoder import Encoder, Inputs
from ngnn.nn.features import Edges
from ngnn.nn.gnn import BaseGNN
from ngnn.nn.schemes.base import STACK_KEYS, Pooling, Scheme, make_head
from ngnn.nn.schemes.combination import Combination
from ngnn.nn.steps import layer_steps, projection
from ngnn.ops import Bag, BatchNorm, Block, Dropout, State
from ngnn.settings import Settings
from ngnn.settings.parts import LayerStep
from ngnn.wl import Coupled, Hashed, Refinement
from ngnn.wl.terms import TERMS, WITHOUT_ROOTS

PER_NODE_GATHERS = ("columns", "diagonal")
"""The values of a term's `gather` that give one row for each original node."""


class TermSettings(Settings):
    term: Literal[*TERMS]  # type: ignore[valid-type]
    """Which states feed an entry."""
    reduce: Literal["sum", "mean"] = "sum"
    """How a global term gathers them."""
    steps: list[LayerStep] | None = None
    """The term's map; by default the base GNN for a local term, and one linear map otherwise."""
    norm: bool = False
    """Whether batch norm follows the map."""
    target: Literal["all", "diagonal", "off_diagonal"] = "all"
    """The entries that receive the term."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        convolves = self.term in ("HL", "VL", "HL_T", "VL_T", "DL") and self.steps is None
        if self.reduce == "mean" and (convolves or self.term in ("I", "T", "Rs", "Rv")):
            why = "the base GNN gathers it unless it has steps" if convolves else "it is one state"
            raise ValueError(f"reduce has no effect on the term {self.term}: {why}")
        return self


@dataclass
class Stages:
    """Runs the three stages of a term on one bag: gather states, pass messages, and give back.

    The states form a grid, whose rows are subgraphs and whose columns are nodes. `ngnn.wl.terms`
    lists the stages of each term.
    """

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

    def size(self, what: str) -> Tensor | None:
        """In a padded batch, return a mask over the output of `gather` that is 0 for padding."""
        if what in PER_NODE_GATHERS:
            return self.bag.views[node_size]
        if what in ("roots", "rows"):
            return self.bag.subgraph_size
        return self.bag.grid.size if what == "copies" else self.bag.graph_size

    def block(self, along: str) -> Block:
        if along == "column":
            return self.bag.views[vertical]
        return (self.bag if along == "subgraph" else self.bag.plain).block(0)

    def give(self, to: str, y: Tensor) -> Tensor:
        bag, rows = self.bag, self.bag.grid
        ways: dict[str, Callable[[], Tensor]] = {
            "same": lambda: y,
            "transposed": lambda: bag.views[transposed].sum(y),
            "row": lambda: rows.by_subgraph.spread(y),
            "column": lambda: rows.by_node.spread(y),
            "column_of_root": lambda: rows.by_node.spread(bag.by_root.pool(y, "sum")),
            "row_of_node": lambda: rows.by_subgraph.spread(bag.by_root.spread(y)),
            "graph": lambda: rows.by_graph.spread(y),
        }
        return ways[to]()


class Branch(nn.Module):
    """Computes one term of a layer, and applies its map.

    The map is the term's `steps`. Without them, it is the base GNN's layer for a term over
    neighbours, and one linear map for any other.
    """

    def __init__(
        self, gnn: BaseGNN, in_channels: int, edges: Edges, settings: TermSettings
    ) -> None:
        super().__init__()
        self.term, self.reduce, self.target = TERMS[settings.term], settings.reduce, settings.target
        steps, (gather, along, give) = settings.steps, self.term
        views = (vertical,) * (along == "column") + (transposed,) * (give == "transposed")
        self.reads = Reads(
            frozenset(() if self.target == "all" else {"root"}),
            plain=along == "graph",
            views=views + (node_size,) * (gather in PER_NODE_GATHERS),
        )
        self.convolves = self.term.along is not None and steps is None
        if self.convolves:
            self.map: nn.Module = gnn.conv(in_channels, gnn.width, edges)
        else:
            self.map = layer_steps(steps or ["linear"], in_channels, gnn.width)
        self.norm = BatchNorm(gnn.width) if settings.norm else None

    def forward(self, x: Tensor, stages: Stages) -> Tensor:
        gather, along, give = self.term
        y, size = stages.gather(gather, x, self.reduce), stages.size(gather)
        if along is None:
            y = self.map(y, size)
        elif self.convolves:
            y = self.map(y, stages.block(along))
        else:
            y = self.map(stages.block(along).neighbours.reduce(y, self.reduce), size)
        mask = None
        if self.target != "all":
            is_root = stages.bag.grid.is_root
            mask = is_root if self.target == "diagonal" else 1 - is_root
        if self.norm:  # the statistics leave out the copies that do not receive the term
            if mask is not None and gather == "copies":
                size = mask if size is None else mask * size
            y = self.norm(y, size)
        y = stages.give(give, y)
        return y if mask is None else y * mask[:, None]


class ReIGN(Scheme):
    """ReIGN(2) (`aggregation=reign`): each layer is the sum of the terms that you list.

    It comes from Frasca et al., "Understanding and Extending Subgraph GNNs by Rethinking Their
    Symmetries" (2022;
    [paper](https://arxiv.org/search/?searchtype=title&query=Understanding+and+Extending+Subgraph+GNNs);
    [code](https://github.com/beabevi/SUN)). A term selects the states that feed `x[s,v]`: for
    example, `HL` selects the neighbours of v in s, and `VG` all copies of v. Each term has its own
    learned map.

        x[s,v] ← Σ_terms map(term(x))[s,v]
        y = Head(pool_s pool_v x[s,v])

    `gnn.after`, the base GNN's dropout and its residual connection follow each layer.

    Args:
        inputs: The description of the input features and labels.
        gnn: The description of the base GNN.
        num_outputs: The width of the prediction.
        **settings: The `aggregation` keys `subgraph_pool`, `graph_pool`, `head` and `terms`.

    Shapes:
        output.prediction: `[graphs, num_outputs]`
    """

    title = "ReIGN(2)"
    pads = True
    ignores = STACK_KEYS - {"after"}

    class Settings(Pooling):
        terms: list[TermSettings] = Field([])
        """The terms whose sum is a layer."""

    def __init__(self, inputs: Inputs, gnn: BaseGNN, num_outputs: int, **settings: Any) -> None:
        super().__init__(**settings)
        self.encoder, self.depth = Encoder(inputs), gnn.layers
        widths = gnn.widths(gnn.width if gnn.residual else self.encoder.out_channels)[:-1]
        self.entry = projection(self.encoder.out_channels, widths[0])
        self.layers = nn.ModuleList(
            nn.ModuleList(Branch(gnn, width, inputs.edges, term) for term in self.settings.terms)
            for width in widths
        )
        self.afters = nn.ModuleList(layer_steps(gnn.after, gnn.width, gnn.width) for _ in widths)
        self.dropout, self.residual = Dropout(gnn.dropout), gnn.residual
        self.head = make_head(self.settings.head, gnn.width, num_outputs)

    def states(self, bag: Bag) -> list[State]:
        x, stages = self.entry(self.encoder(bag)), Stages(bag)
        for branches, after in zip(self.layers, self.afters, strict=True):
            y = sum(branch(x, stages) for branch in branches.children())
            y = self.dropout(after(y, bag.grid.size))
            x = x + y if self.residual else y
        return [State(x, bag.grid)]

    def refinement(self) -> Refinement:
        terms = [Hashed(each.term, each.target, each.steps is None) for each in self.settings.terms]
        return Coupled("ReIGN-WL", terms, self.subgraph_pool == "centre")

    @classmethod
    def layout_matters(cls, given: Combination) -> bool:
        return True

    @classmethod
    def refusals(cls, given: Combination) -> Iterator[str]:
        terms = given.settings.terms
        if any(each.term not in WITHOUT_ROOTS or each.target != "all" for each in terms):
            if given.layout != "aligned":
                yield given.lacks_grid()
            if not given.has_roots:
                yield given.lacks_roots()
        yield from super().refusals(given)
        if given.conv.on_pairs and any(TERMS[each.term].along == "column" for each in terms):
            yield given.cannot_cross_subgraphs()
        if not terms:
            yield (
                f"{given.options['aggregation']} needs aggregation.terms, such as "
                "[{term: HL}, {term: VG}]."
            )
