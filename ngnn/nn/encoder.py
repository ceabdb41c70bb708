"""The input state of a copy: its node's features, and its place in its subgraph."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ngnn.bags import Reads
from ngnn.bags.distances import RESISTANCE_GRID
from ngnn.batch.bag_views import Hops
from ngnn.data.graphs import Summary
from ngnn.nn.features import Edges, Embeddings, one_hot, one_hot_width
from ngnn.ops import Bag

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


class DistanceEncoding(nn.Module):
    """Nested GNN's δ at one level of nesting: embedded labels plus a map of the resistance."""

    def __init__(self, distances: tuple[str, ...], width: int, level: int) -> None:
        super().__init__()
        self.level = level
        self.hop = Embeddings([DISTANCE_ROWS], width) if "hop" in distances else None
        self.spd = Embeddings([DISTANCE_ROWS], width) if "spd" in distances else None
        self.resistance = nn.Linear(1, width) if "resistance" in distances else None
        self.hops, self.paths = (
            Hops(DISTANCE_ROWS, level=level, forks=each) for each in (False, True)
        )
        views = (self.hops,) * ("hop" in distances) + (self.paths,) * ("spd" in distances)
        self.reads = Reads(views=views)

    def forward(self, bag: Bag) -> Tensor:
        terms = [self.hop(bag.views[self.hops])] if self.hop else []
        terms += [self.spd(bag.views[self.paths])] if self.spd else []
        if self.resistance:
            resistance = bag.labels["resistance"][:, self.level, None] / RESISTANCE_GRID
            terms.append(self.resistance(resistance))
        return sum(terms[1:], terms[0])


class Positions(nn.Module):
    """Puts the root's mark and the distance encoding in front of `x`, or adds the latter to it."""

    def __init__(
        self, marked: bool, distances: tuple[str, ...], width: int, order: int, add: bool = False
    ) -> None:
        super().__init__()
        self.marked, self.add = marked, add
        levels = range(order if distances else 0)
        self.levels = nn.ModuleList(DistanceEncoding(distances, width, level) for level in levels)
        self.added_channels = 2 * order * marked + (width if distances and not add else 0)
        labels = [LABELS_OF_DISTANCE[name] for name in distances]
        self.reads = Reads(frozenset({"root"} if marked else ()).union(*labels))

    def forward(self, x: Tensor, bag: Bag) -> Tensor:
        parts = [x]
        if self.levels:
            first, *others = (encode(bag) for encode in self.levels)
            distance = sum(others, first)
            parts = [x + distance] if self.add else [distance, x]
        if self.marked:
            root = bag.labels["root"]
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
        kinds, kind, columns = bag.features, bag.by_features, self.inputs.summary.nodes
        if self.embedding:
            parts = [kind.spread(self.embedding(kinds.categories))]
            parts += [kind.spread(kinds.values)] if columns.num_values else []
        else:
            parts = [kind.spread(one_hot(kinds, columns))] if columns else []
        if self.inputs.degrees:
            parts.append(self._degrees(bag.labels["degree"]))
        first, *others = parts or [kinds.values.new_ones(len(kind.index), 1)]
        x = self.positions(first, bag)
        if others:
            x = torch.cat([x, *others], dim=1)
        return x * bag.labels["kept"] if "kept" in bag.labels else x

    def _degrees(self, degree: Tensor) -> Tensor:
        summary = self.inputs.summary
        if self.degree_width == 1:
            return (degree - summary.mean_degree) / summary.std_degree
        every = torch.arange(self.degree_width, device=degree.device)
        return (degree.clamp(max=summary.max_degree) == every).to(degree.dtype)
