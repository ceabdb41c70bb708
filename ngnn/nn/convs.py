"""Message-passing layers. Each maps a block's input rows to its output rows."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from ngnn.bags import Reads, Tie
from ngnn.nn.features import Edges, Embeddings, one_hot, one_hot_width
from ngnn.nn.steps import MLP, Steps, layer_steps, run
from ngnn.ops import Block, Linear
from ngnn.ops.edge_maps import mapped_sum
from ngnn.ops.linear import linear
from ngnn.ops.sparse import lookup

DEGREES = Reads(labels=frozenset({"degree"}))


class Conv(nn.Module):
    """A layer, built as `cls(in_channels, out_channels, edges, **settings)`.

    It declares in `reads` whatever it uses besides the states of a row and its neighbours, and
    passes `block.size` to its batch norms. One that declares nothing is given single copies.
    """

    reads = Reads(edges=True, tie=Tie.COPY)
    stores_messages = False
    """Its memory grows with the edges rather than the rows."""

    def forward(self, x: Tensor, block: Block) -> Tensor:
        raise NotImplementedError

    def then(self, steps: Iterable[nn.Module], x: Tensor, block: Block) -> Tensor:
        """The output after further row-wise steps."""
        return run(steps, self(x, block), block.size)

    def at(self, rows: Tensor, x: Tensor, block: Block) -> Tensor:
        """Some of the output rows."""
        return lookup(self(x, block), rows)


class GIN(Conv):
    """MLP((1 + ε) x_v + Σ x_w), from Xu et al., "How Powerful are Graph Neural Networks?"."""

    reads = Reads()

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        edges: Edges,
        mlp: Sequence[str] = MLP,
        train_eps: bool = True,
        eps: float = 0.0,
    ) -> None:
        super().__init__()
        self.mlp = layer_steps(mlp, in_channels, out_channels)
        self.eps = nn.Parameter(torch.full((), float(eps)), requires_grad=train_eps)
        self.edge_embedding = edges.embedding(in_channels) if self.reads.edges else None

    def forward(self, x: Tensor, block: Block, then: Iterable[nn.Module] = ()) -> Tensor:
        first, *others = *self.mlp.steps, *then
        if (
            self.edge_embedding
            or not isinstance(first, nn.Linear)
            or first.out_features >= first.in_features
        ):
            return run([first, *others], self._combine(x, block), block.size)
        # A linear map commutes with the sum, so one that narrows the states goes first.
        z = self._combine(linear(x, first.weight), block)
        return run(others, z if first.bias is None else z.add_(first.bias), block.size)

    def then(self, steps: Iterable[nn.Module], x: Tensor, block: Block) -> Tensor:
        if type(self).forward is not GIN.forward:
            return super().then(steps, x, block)
        return self(x, block, steps)  # so that a batch norm can take over the MLP's last map

    def at(self, rows: Tensor, x: Tensor, block: Block) -> Tensor:
        steps, cut = list(self.mlp.steps), self.mlp.rows_independent_from
        return run(steps[cut:], lookup(run(steps[:cut], self._combine(x, block), block.size), rows))

    def _combine(self, x: Tensor, block: Block) -> Tensor:
        edge_x = self.edge_embedding(block.edges) if self.edge_embedding else None
        return block.combine(x, 1 + self.eps, edge_x)


class GINE(GIN):
    """GIN with the messages ReLU(x_w + E(e_vw))."""

    reads = Reads(edges=True)


class GCN(Conv):
    """Σ W x_w / √(δ_v δ_w) + b over the neighbours and v itself, with δ = degree + 1.

    With `edge_features` it is OGB's form: z = Lin(x), the messages are ReLU(z_w + E(e_vw)), and
    that of v itself is ReLU(z_v + r).
    """

    def __init__(
        self, in_channels: int, out_channels: int, edges: Edges, edge_features: bool = False
    ) -> None:
        super().__init__()
        self.reads = DEGREES | Reads(edges=edge_features)
        self.linear = Linear(in_channels, out_channels, bias=edge_features)
        self.edge_embedding = edges.embedding(out_channels) if edge_features else None
        self.bias = nn.Parameter(torch.zeros(out_channels))
        if edge_features:
            nn.init.normal_(self.bias)
        else:
            nn.init.xavier_uniform_(self.linear.weight)

    def forward(self, x: Tensor, block: Block) -> Tensor:
        z = self.linear(x)
        scale, source_scale = ((d + 1).rsqrt() for d in block.degrees(self.bias.dtype))
        source, target = block.neighbours.source, block.neighbours.target
        weight = source_scale.index_select(0, source) * scale.index_select(0, target)
        neighbours = block.neighbours.scaled(weight)
        if self.edge_embedding is None:
            return neighbours.sum(z, own=block.previous, scale=scale**2).add_(self.bias)
        messages = neighbours.sum(z, self.edge_embedding(block.edges))
        return messages.addcmul(scale[:, None] ** 2, (block.own(z) + self.bias).relu())


class GraphConv(Conv):
    """W₁ x_v + W₂ Σ x_w + b, from Morris et al., "Weisfeiler and Leman Go Neural"."""

    reads = Reads()
    reduction = "sum"

    def __init__(self, in_channels: int, out_channels: int, edges: Edges) -> None:
        super().__init__()
        self.own = Linear(in_channels, out_channels, bias=False)
        self.neighbours = Linear(in_channels, out_channels)

    def forward(self, x: Tensor, block: Block) -> Tensor:
        gathered = block.neighbours.reduce(x, self.reduction)
        return block.own(self.own(x)) + self.neighbours(gathered)


class SAGE(GraphConv):
    """GraphSAGE: W₁ x_v + W₂ mean x_w + b."""

    reduction = "mean"


class GAT(Conv):
    """Σ α_vw W x_w + b over the neighbours and v itself, with one head of attention."""

    reads = Reads()

    def __init__(self, in_channels: int, out_channels: int, edges: Edges) -> None:
        super().__init__()
        self.linear = Linear(in_channels, out_channels, bias=False)
        self.to_source, self.to_target = (
            nn.Parameter(torch.empty(1, out_channels)) for _ in range(2)
        )
        self.bias = nn.Parameter(torch.zeros(out_channels))
        for weight in (self.linear.weight, self.to_source, self.to_target):
            nn.init.xavier_uniform_(weight)

    def forward(self, x: Tensor, block: Block) -> Tensor:
        neighbours, entries = block.neighbours, block.neighbours.entries
        z = self.linear(x)
        as_source, as_target = linear(z, torch.cat([self.to_source, self.to_target])).split(1, 1)
        as_target = block.own(as_target)
        score = lookup(as_source, neighbours.source) + entries.spread(as_target)
        score = nn.functional.leaky_relu(score, 0.2)
        own_score = nn.functional.leaky_relu(block.own(as_source) + as_target, 0.2)
        with torch.no_grad():
            top = own_score + entries.pool(score - entries.spread(own_score), "max").relu()
        weight, own_weight = (score - entries.spread(top)).exp(), (own_score - top).exp()
        total = entries.pool(weight, "sum") + own_weight
        attended = neighbours.scaled((weight / entries.spread(total)).squeeze(1))
        own_share = (own_weight / total).squeeze(1)
        return attended.sum(z, own=block.previous, scale=own_share).add_(self.bias)


class PNA(Conv):
    """MLP(x_v ‖ mean ‖ min ‖ max ‖ std ‖ Emb(degree)) of the messages MLP(x_v ‖ x_w ‖ E(e_vw)).

    This is the form without degree scalers that Zhao et al. call PNA*.
    """

    reads = Reads(edges=True)
    stores_messages = True
    LARGEST_DEGREE = 199

    def __init__(self, in_channels: int, out_channels: int, edges: Edges) -> None:
        super().__init__()
        self.edge_embedding = edges.embedding(in_channels)
        self.degree_embedding = Embeddings([self.LARGEST_DEGREE + 1], in_channels)
        self.message = Steps(["linear:3x", "norm", "relu", "linear"], 3 * in_channels, in_channels)
        hidden = f"linear:{6 * in_channels}"
        self.update = Steps([hidden, "norm", "relu", "linear"], 6 * in_channels, out_channels)

    def forward(self, x: Tensor, block: Block) -> Tensor:
        neighbours, entries, own = block.neighbours, block.neighbours.entries, block.own(x)
        assert neighbours.edge is not None
        edge_x = lookup(self.edge_embedding(block.edges), neighbours.edge)
        ends = [entries.spread(own), lookup(x, neighbours.source), edge_x]
        messages = self.message(torch.cat(ends, dim=1), block.entry_size)
        mean, low, high = (entries.pool(messages, how) for how in ("mean", "min", "max"))
        std = (entries.pool((messages - entries.spread(mean)).square(), "mean") + 1e-5).sqrt()
        degree = self.degree_embedding(
            neighbours.totals.int().clamp(max=self.LARGEST_DEGREE)[:, None]
        )
        return self.update(torch.cat([own, mean, low, high, std, degree], dim=1), block.size)


class EdgeConditioned(Conv):
    """The 1-GNN of Morris et al.: x_v W + Σ x_w Θ(e_vw) + b, where a network gives the matrix Θ."""

    reads = Reads(edges=True)

    def __init__(self, in_channels: int, out_channels: int, edges: Edges) -> None:
        super().__init__()
        self.columns = edges.columns
        self.own = Linear(in_channels, out_channels)
        nn.init.zeros_(self.own.bias)
        edge_width = one_hot_width(edges.columns) or 1
        self.matrices = Steps(
            ["linear:128", "relu", "linear"], edge_width, in_channels * out_channels
        )

    def forward(self, x: Tensor, block: Block) -> Tensor:
        assert block.edges is not None
        values = block.edges.values
        edge_x = one_hot(block.edges, self.columns) if self.columns else values.new_ones(1, 1)
        matrices = self.matrices(edge_x).unflatten(1, (self.own.in_features, -1))
        return block.own(self.own(x)) + mapped_sum(x, matrices, block.neighbours)
