"""The input state of a copy: its node's features, and its place in its subgraph."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ngnn.bags import Reads
from ngnn.bags.distances import RESISTANCE_GRID, UNREACHABLE
from ngnn.data.graphs import Summary
from ngnn.nn.features import Edges, Embeddings, one_hot, one_hot_width
from ngnn.ops import Bag
from ngnn.ops.sparse import lookup

DISTANCE_ROWS = 1000
LARGEST_ONE_HOT_DEGREE = 999
LABELS_OF_DISTANCE = {"hop": {"hop"}, "spd": {"hop", "forked"}, "resistance": {"resistance"}}


@dataclass(frozen=True)
class Inputs:
    """What the data and the policy give a model, and how it is to be encoded."""

    summary: Summary
    width: int | None = None
    """Embed categories at this width and add the distances; by default they are one-hot."""
    xavier: bool = False
    degrees: bool = False
    distances: tuple[str, ...] = ()
    distance_width: int = 8
    marked: bool = False
    order: int = 1

    @property
    def edges(self) -> Edges:
        return Edges(self.summary.edges, self.xavier)


def capped(hop: np.ndarray, cap: int) -> np.ndarray:
    """Distances as rows of an embedding: up to `cap`, and then one for the unreachable."""
    return np.where(hop == UNREACHABLE, cap + 1, np.minimum(hop, cap))


class DistanceEncoding(nn.Module):
    """Nested GNN's δ at one level of nesting: embedded labels plus a map of the resistance.

    `spd` has two slots in one table: hops + 1, and the same again if shortest paths fork, else 0.
    """

    def __init__(self, distances: tuple[str, ...], width: int) -> None:
        super().__init__()
        self.hop = Embeddings([DISTANCE_ROWS], width) if "hop" in distances else None
        self.spd = Embeddings([DISTANCE_ROWS], width) if "spd" in distances else None
        self.resistance = nn.Linear(1, width) if "resistance" in distances else None

    def forward(self, bag: Bag, level: int) -> Tensor:
        def label(name: str) -> np.ndarray:
            return bag.rows(0).host_label(name)[:, [level]]

        terms = []
        if self.hop:
            terms.append(self.hop(bag.place.index(capped(label("hop"), DISTANCE_ROWS - 2))))
        if self.spd:
            first = capped(label("hop"), DISTANCE_ROWS - 3) + 1
            terms.append(self.spd(bag.place.index(np.hstack([first, first * label("forked")]))))
        if self.resistance:
            terms.append(self.resistance(bag.place.real(label("resistance") / RESISTANCE_GRID)))
        return sum(terms[1:], terms[0])


class Positions(nn.Module):
    """Puts the root's mark and the distance encoding in front of `x`, or adds the latter to it."""

    def __init__(
        self, marked: bool, distances: tuple[str, ...], width: int, order: int, add: bool = False
    ) -> None:
        super().__init__()
        self.marked, self.add = marked, add
        levels = range(order if distances else 0)
        self.levels = nn.ModuleList(DistanceEncoding(distances, width) for _ in levels)
        self.added_channels = 2 * order * marked + (width if distances and not add else 0)
        labels = [LABELS_OF_DISTANCE[name] for name in distances]
        self.reads = Reads(frozenset({"root"} if marked else ()).union(*labels))

    def forward(self, x: Tensor, bag: Bag) -> Tensor:
        parts = [x]
        if self.levels:
            first, *others = (encode(bag, level) for level, encode in enumerate(self.levels))
            distance = sum(others, first)
            parts = [x + distance] if self.add else [distance, x]
        if self.marked:
            root = bag.rows(0).label("root")
            parts = [root, 1 - root, *parts]
        return torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]


class Encoder(nn.Module):
    """mark ‖ δ ‖ one-hot categories ‖ values ‖ degree; or mark ‖ (δ + embedding) ‖ values ‖ degree.

    Nodes with no features at all get the constant 1.
    """

    def __init__(self, inputs: Inputs) -> None:
        super().__init__()
        self.inputs, columns = inputs, inputs.summary.nodes
        self.embedding = None
        if inputs.width and columns.vocabulary:
            self.embedding = Embeddings(columns.vocabulary, inputs.width, inputs.xavier)
            self.out_channels = inputs.width + columns.num_values
        else:
            self.out_channels = one_hot_width(columns)
        width = inputs.width if inputs.width and self.embedding else inputs.distance_width
        self.positions = Positions(
            inputs.marked, inputs.distances, width, inputs.order, add=self.embedding is not None
        )
        max_degree = inputs.summary.max_degree
        self.degree_width = max_degree + 1 if max_degree <= LARGEST_ONE_HOT_DEGREE else 1
        self.out_channels = (self.out_channels + inputs.degrees * self.degree_width) or 1
        self.out_channels += self.positions.added_channels
        self.reads = Reads(frozenset({"degree"} if inputs.degrees else ()))

    def forward(self, bag: Bag) -> Tensor:
        rows, columns = bag.rows(0), self.inputs.summary.nodes
        kinds, kind_of_row = rows.features
        kind = bag.place.index(kind_of_row)
        if self.embedding:
            parts = [lookup(self.embedding(kinds.codes), kind)]
            parts += [kinds.values[kind]] if columns.num_values else []
        else:
            parts = [one_hot(kinds, columns)[kind]] if columns else []
        if self.inputs.degrees:
            parts.append(self._degrees(rows.label("degree")))
        first, *others = parts or [kinds.values.new_ones(len(kind), 1)]
        x = self.positions(first, bag)
        if others:
            x = torch.cat([x, *others], dim=1)
        return x * rows.label("kept") if "kept" in bag.labels else x

    def _degrees(self, degree: Tensor) -> Tensor:
        summary = self.inputs.summary
        if self.degree_width == 1:
            return (degree - summary.mean_degree) / summary.std_degree
        every = torch.arange(self.degree_width, device=degree.device)
        return (degree.clamp(max=summary.max_degree) == every).to(degree.dtype)
