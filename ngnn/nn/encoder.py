"""Builds each copy's input state from its node's features and its position in its subgraph."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from ngnn.bags import Reads, Tie
from ngnn.bags.distances import RESISTANCE_GRID
from ngnn.batch.bag_views import Hops
from ngnn.data.graphs import Summary
from ngnn.errors import UserError
from ngnn.nn.descriptor_scale import DescriptorScale
from ngnn.nn.features import Edges, Embeddings, one_hot, one_hot_width
from ngnn.nn.steps import Steps
from ngnn.ops import Bag, Dropout
from ngnn.settings.model import Encoding

DISTANCE_ROWS = 1000
LARGEST_ONE_HOT_DEGREE = 999
LABELS_OF_DISTANCE = {"hop": {"hop"}, "spd": {"hop", "forked"}, "resistance": {"resistance"}}


@dataclass(frozen=True)
class Inputs:
    """Describes the input that the data set and the policy give a model, and how to encode it.

    ngnn builds it from the config, and passes it to a `Scheme`'s constructor. A scheme usually
    needs only `Encoder(inputs)` and `inputs.edges`.
    """

    summary: Summary
    """The data set's feature columns and degree statistics."""
    width: int | None = None
    """The width at which node categories are embedded. None means that they are one-hot."""
    xavier: bool = False
    """If true, embeddings get Xavier-uniform initial values, and otherwise standard normal ones."""
    degrees: bool = False
    """If true, each copy gets its degree inside its subgraph as a feature."""
    distances: tuple[str, ...] = ()
    """The distances from the root to encode, out of `hop`, `spd` and `resistance`."""
    distance_width: int = 8
    """The width of the distance encoding, unless it is added to embedded categories."""
    marked: bool = False
    """If true, each copy gets a one-hot mark for each of the `mark_labels`."""
    order: int = 1
    """The number of levels of nested subgraphs. Each has its own marks and distances."""
    encodings: tuple[Encoding, ...] = ()
    """The positional encodings. Their columns follow the real columns that `summary` counts."""
    paired: bool = False
    """If true, each subgraph has a second marked node, with its own marks and distances."""
    unit_sum: bool = False
    """If true, each node's real features are scaled to an L1 norm of 1."""
    raw: bool = False
    """If true, the real features are unscaled and may be missing, so `Encoder.fit` must run."""
    dropout: float = 0.0
    """The probability of dropout on the encoded input."""
    plain: bool = False
    """If true, each bag holds only its original graph, as for a plain GNN."""
    mark_labels: tuple[str, ...] = ("root",)
    """What `marked` marks: the `root`, the set of nodes with the policy's `mark`, or both."""

    @property
    def marks(self) -> tuple[str, ...]:
        """The labels that the input marks."""
        return self.mark_labels if self.marked else ()

    @property
    def edges(self) -> Edges:
        """The description of the edge features, to pass to a `Conv`'s constructor."""
        columns, added = self.summary.edges, sum(e.size for e in self.encodings if e.on_edges)
        return Edges(replace(columns, num_values=columns.num_values + added), self.xavier)


class DistanceEncoding(nn.Module):
    """Encodes the distance from the root at one level of nesting, as Nested GNN does.

    The encoding is the sum of the embedded hop labels and a linear map of the resistance distance.
    """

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
    """Prepends the marks and the distance encoding to `x`.

    With `add`, the distance encoding is added to `x` instead.
    """

    def __init__(
        self,
        marks: tuple[str, ...],
        distances: tuple[str, ...],
        width: int,
        order: int,
        add: bool = False,
    ) -> None:
        super().__init__()
        self.marks, self.add = marks, add
        levels = range(order if distances else 0)
        self.levels = nn.ModuleList(DistanceEncoding(distances, width, level) for level in levels)
        self.added_channels = 2 * order * len(marks) + (width if distances and not add else 0)
        labels = [LABELS_OF_DISTANCE[name] for name in distances]
        self.reads = Reads(frozenset(marks).union(*labels))

    def forward(self, x: Tensor, bag: Bag) -> Tensor:
        parts = [x]
        if self.levels:
            first, *others = (encode(bag) for encode in self.levels)
            distance = sum(others, first)
            parts = [x + distance] if self.add else [distance, x]
        for name in reversed(self.marks):
            mark = bag.labels[name]
            parts = [mark, 1 - mark, *parts]
        return torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]


class Encoder(nn.Module):
    """Builds the input state of each copy from its node's features and its subgraph's labels.

    With δ for the encoded distance from the root, the state is one of these. The second is used if
    `inputs.width` is set and the nodes have categories.

        mark ‖ δ ‖ one-hot categories ‖ real features ‖ degree
        mark ‖ (δ + embedded categories) ‖ real features ‖ degree

    Parts that `inputs` does not ask for are left out, and nodes with no features at all get the
    constant 1. Each positional encoding r is appended as Lin(BN(r)), and its channels are taken out
    of `inputs.width`. The attribute `out_channels` holds the total width.

    Args:
        inputs: The description of the input, as given to the scheme.

    Shapes:
        output: `[rows of bag.rows(0), out_channels]`
    """

    def __init__(self, inputs: Inputs) -> None:
        super().__init__()
        self.inputs, columns = inputs, inputs.summary.nodes
        encodings = [each for each in inputs.encodings if not each.on_edges]
        self.encodings = nn.ModuleList(
            Steps(["norm", "linear"], each.size, each.width) for each in encodings
        )
        self.value_columns = [columns.num_values, *(each.size for each in encodings)]
        encoded = sum(each.width or each.size for each in encodings)
        self.embedding, width = None, inputs.distance_width if inputs.distances else 0
        if inputs.width and columns.vocabulary:
            if (width := inputs.width - encoded) < 1:
                raise UserError(
                    f"encoder.encodings take {encoded} channels, which leaves none of "
                    f"encoder.width={inputs.width} for the categories. Give them a smaller width."
                )
            self.embedding = Embeddings(columns.vocabulary, width, inputs.xavier)
            self.out_channels = width + columns.num_values
        else:
            self.out_channels = one_hot_width(columns)
        origins = inputs.order * (1 + inputs.paired)
        self.positions = Positions(
            inputs.marks, inputs.distances, width, origins, add=self.embedding is not None
        )
        max_degree = inputs.summary.max_degree
        self.degree_width = max_degree + 1 if max_degree <= LARGEST_ONE_HOT_DEGREE else 1
        self.out_channels = (self.out_channels + inputs.degrees * self.degree_width) or 1
        self.out_channels += self.positions.added_channels + encoded
        raw = inputs.raw and columns.num_values
        self.scale = DescriptorScale(columns.num_values) if raw else None
        self.dropout = Dropout(inputs.dropout) if inputs.dropout else None
        labels = frozenset({"degree"} if inputs.degrees else ())
        self.reads = Reads(labels, tie=Tie.COPY if inputs.dropout else Tie.NONE)

    def fit(self, values: Tensor) -> None:
        """Fit the scaling of the real features to the training nodes, if `inputs.raw` is set.

        Columns that hold only 0 and 1 are not scaled, so that they stay sparse.

        Args:
            values: The training nodes' real features, `[nodes, columns]`.
        """
        if self.scale:
            self.scale.fit(values)
            flags = ((values == 0) | (values == 1)).all(dim=0) & (self.scale.gain > 0).cpu()
            self.scale.centre[flags], self.scale.gain[flags] = 0, 1

    def forward(self, bag: Bag) -> Tensor:
        """Encode a batch.

        Args:
            bag: The batch.

        Returns:
            The input state of each row of `bag.rows(0)`, `[rows, out_channels]`.
        """
        kinds, kind, columns = bag.features, bag.by_features, self.inputs.summary.nodes
        encoded = []
        if self.encodings:
            values, *raw = kinds.values.split(self.value_columns, dim=1)
            kinds, size = replace(kinds, values=values), bag.rows(0).size
            size = values.new_ones(len(kind.index)) if size is None else size
            copies = kind.pool(size[:, None], "sum")[:, 0]
            encoded = [
                kind.spread(encode(each.contiguous(), copies))
                for encode, each in zip(self.encodings, raw, strict=True)
            ]
        if self.scale:
            kinds = replace(kinds, values=self.scale(kinds.values))
        if self.inputs.unit_sum:
            kinds = replace(kinds, values=nn.functional.normalize(kinds.values, p=1))
        if self.embedding:
            parts = [kind.spread(self.embedding(kinds.categories))]
            parts += [kind.spread(kinds.values)] if columns.num_values else []
        else:
            parts = [kind.spread(one_hot(kinds, columns))] if columns else []
        if self.inputs.degrees:
            parts.append(self._degrees(bag.labels["degree"]))
        first, *others = parts or [kinds.values.new_ones(len(kind.index), 1)]
        x = self.positions(first, bag)
        if others or encoded:
            x = torch.cat([x, *others, *encoded], dim=1)
        x = self.dropout(x) if self.dropout else x
        return x * bag.labels["kept"] if "kept" in bag.labels else x

    def _degrees(self, degree: Tensor) -> Tensor:
        summary = self.inputs.summary
        if self.degree_width == 1:
            return (degree - summary.mean_degree) / summary.std_degree
        every = torch.arange(self.degree_width, device=degree.device)
        return (degree.clamp(max=summary.max_degree) == every).to(degree.dtype)
