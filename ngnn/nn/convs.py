"""The standard message-passing layers. In their formulas, w runs over the neighbours of v."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, FiniteFloat
from torch import Tensor, nn

from ngnn.bags import Reads
from ngnn.batch.block_views import TILE, Degrees, edge_tiles
from ngnn.nn.conv import Conv
from ngnn.nn.features import Edges, Embeddings, one_hot, one_hot_width
from ngnn.nn.steps import Steps, has_hooks, layer_steps, run
from ngnn.ops import Block, Linear
from ngnn.ops.linear import linear
from ngnn.ops.sparse import Grouping, declared
from ngnn.ops.tiles import map_tiles
from ngnn.settings.parts import MLP, LayerSteps, StackSettings

EdgeFeatures = Annotated[
    bool | Literal["auto"],
    Field(description="Whether messages read edge features. `auto` does if there are any."),
]


def reads_edges(setting: bool | str, edges: Edges) -> bool:
    return bool(edges.columns if setting == "auto" else setting)


class GINE(Conv):
    """The graph isomorphism layer with edge features (`gnn=gine`), like PyG's `GINEConv`.

    It comes from Hu et al., "Strategies for Pre-training Graph Neural Networks" (2020;
    [paper](https://arxiv.org/abs/1905.12265)).

        y_v = MLP((1 + ε) x_v + Σ ReLU(x_w + E(e_vw)))

    Args:
        in_channels: The width of the input states.
        out_channels: The width of the output states.
        edges: The description of the edge features, from `inputs.edges`.
        **settings: The `gnn` keys `mlp`, `eps` and `train_eps`.

    Shapes:
        x: `[input rows, in_channels]`
        output: `[output rows, out_channels]`
    """

    title = "GINE"
    pads = True
    reads = Reads()

    class Settings(Conv.Settings):
        mlp: LayerSteps = MLP
        """The steps of the MLP."""
        eps: FiniteFloat = 0.0
        """The initial value of ε, the extra weight of a node's own state."""
        train_eps: bool = True
        """Whether ε is learned."""

    def __init__(self, in_channels: int, out_channels: int, edges: Edges, **settings: Any) -> None:
        super().__init__(**settings)
        self.mlp = layer_steps(self.settings.mlp, in_channels, out_channels)
        self.eps = nn.Parameter(torch.tensor(self.settings.eps), self.settings.train_eps)
        self.edge_embedding = edges.embedding(in_channels) if self._uses_edges(edges) else None

    def forward(self, x: Tensor, block: Block) -> Tensor:
        if has_hooks(self.mlp):
            return self.mlp(self._combine(x, block), block.size)
        return self._run(self.mlp.steps, x, block)

    def followed_by(
        self, after: nn.Module, x: Tensor, block: Block, size: Tensor | None = None
    ) -> Tensor:
        """Run the layer and then `after`, fusing the MLP's last linear map with a batch norm."""
        if not self._fusible or has_hooks(after):
            return super().followed_by(after, x, block, size)
        others = after.steps if isinstance(after, Steps) else [after]
        return self._run([*self.mlp.steps, *others], x, block, size)

    def only_at(self, rows: Grouping, x: Tensor, block: Block) -> Tensor:
        if not self._fusible:
            return super().only_at(rows, x, block)
        steps, cut = list(self.mlp.steps), self.mlp.rows_independent_from
        normed = run(steps[:cut], self._combine(x, block), block.size)
        return run(steps[cut:], rows.spread(normed), None)

    def _uses_edges(self, edges: Edges) -> bool:
        return True

    @property
    def _fusible(self) -> bool:
        """True if no subclass or hook needs `forward` to be called as usual."""
        return type(self).forward is GINE.forward and not has_hooks(self, self.mlp)

    def _run(
        self, steps: Iterable[nn.Module], x: Tensor, block: Block, last_size: Tensor | None = None
    ) -> Tensor:
        first, *others = steps
        narrows = isinstance(first, nn.Linear) and first.out_features < first.in_features
        if self.edge_embedding or not narrows or has_hooks(first):
            return run([first, *others], self._combine(x, block), block.size, last_size)
        # A linear map commutes with the sum, so apply it first if it reduces the width.
        assert isinstance(first, nn.Linear)
        z = self._combine(linear(x, first.weight), block)
        return run(others, z if first.bias is None else z.add_(first.bias), block.size, last_size)

    def _combine(self, x: Tensor, block: Block) -> Tensor:
        edge_x = self.edge_embedding(block.edges) if self.edge_embedding else None
        return block.combine(x, self.eps, edge_x, shift=1.0)


class GIN(GINE):
    """The graph isomorphism layer (`gnn=gin`), like PyG's `GINConv`.

    It comes from Xu et al., "How Powerful are Graph Neural Networks?" (2019;
    [paper](https://arxiv.org/abs/1810.00826)).

        y_v = MLP((1 + ε) x_v + Σ x_w)

    With `edge_features`, it is the same as `GINE`.

    Args:
        in_channels: The width of the input states.
        out_channels: The width of the output states.
        edges: The description of the edge features, from `inputs.edges`.
        **settings: The `gnn` keys `mlp`, `eps`, `train_eps` and `edge_features`.

    Shapes:
        x: `[input rows, in_channels]`
        output: `[output rows, out_channels]`
    """

    title = "GIN"

    class Settings(GINE.Settings):
        edge_features: EdgeFeatures = False

    def _uses_edges(self, edges: Edges) -> bool:
        return reads_edges(self.settings.edge_features, edges)


class GCN(Conv):
    """The graph convolutional layer (`gnn=gcn`), like PyG's `GCNConv`.

    It comes from Kipf and Welling, "Semi-Supervised Classification with Graph Convolutional
    Networks" (2017; [paper](https://arxiv.org/abs/1609.02907)).

        y_v = Σ W x_w / √(δ_v δ_w) + b, over the neighbours and v itself, with δ = degree + 1

    With `edge_features`, it takes the form of OGB's examples, where r is a learned vector:

        z = Lin(x)
        y_v = Σ ReLU(z_w + E(e_vw)) / √(δ_v δ_w) + ReLU(z_v + r) / δ_v

    Args:
        in_channels: The width of the input states.
        out_channels: The width of the output states.
        edges: The description of the edge features, from `inputs.edges`.
        **settings: The `gnn` key `edge_features`.

    Shapes:
        x: `[input rows, in_channels]`
        output: `[output rows, out_channels]`
    """

    title = "GCN"
    pads = True
    reads = Reads(labels=frozenset({"degree"}))

    class Settings(Conv.Settings):
        edge_features: EdgeFeatures = False

    def __init__(self, in_channels: int, out_channels: int, edges: Edges, **settings: Any) -> None:
        super().__init__(**settings)
        edge_features = reads_edges(self.settings.edge_features, edges)
        self.linear = Linear(in_channels, out_channels, bias=edge_features)
        self.edge_embedding = edges.embedding(out_channels) if edge_features else None
        self.bias = nn.Parameter(torch.zeros(out_channels))
        if edge_features:
            nn.init.normal_(self.bias)
        else:
            nn.init.xavier_uniform_(self.linear.weight)

    def forward(self, x: Tensor, block: Block) -> Tensor:
        z, entries, source = self.linear(x), block.neighbours.target, block.neighbours.source
        assert source is not None
        scale, source_scale = ((d + 1).rsqrt() for d in block.degrees(self.bias.dtype))
        weight = source_scale.index_select(0, source.index) * scale.index_select(0, entries.index)
        neighbours = replace(block.neighbours, target=entries.scaled(weight))
        if self.edge_embedding is None:
            return neighbours.sum(z, own=block.previous, scale=scale**2).add_(self.bias)
        messages = neighbours.sum(z, self.edge_embedding(block.edges))
        return messages.addcmul(scale[:, None] ** 2, (block.own(z) + self.bias).relu())


class GraphConv(Conv):
    """The layer with separate weights for a node and its neighbours (`gnn=graphconv`).

    It comes from Morris et al., "Weisfeiler and Leman Go Neural" (2019;
    [paper](https://arxiv.org/abs/1810.02244)), and is like PyG's `GraphConv`.

        y_v = W₁ x_v + W₂ Σ x_w + b

    Args:
        in_channels: The width of the input states.
        out_channels: The width of the output states.
        edges: The description of the edge features, which this layer ignores.

    Shapes:
        x: `[input rows, in_channels]`
        output: `[output rows, out_channels]`
    """

    title = "GraphConv"
    pads = True
    reads = Reads()
    reduction = "sum"

    def __init__(self, in_channels: int, out_channels: int, edges: Edges, **settings: Any) -> None:
        super().__init__(**settings)
        self.own = Linear(in_channels, out_channels, bias=False)
        self.neighbours = Linear(in_channels, out_channels)

    def forward(self, x: Tensor, block: Block) -> Tensor:
        gathered = block.neighbours.reduce(x, self.reduction)
        return block.own(self.own(x), onto=self.neighbours(gathered))


class SAGE(GraphConv):
    """The GraphSAGE layer with mean aggregation (`gnn=sage`), like PyG's `SAGEConv`.

    It comes from Hamilton et al., "Inductive Representation Learning on Large Graphs" (2017;
    [paper](https://arxiv.org/abs/1706.02216)).

        y_v = W₁ x_v + W₂ mean x_w + b

    Args:
        in_channels: The width of the input states.
        out_channels: The width of the output states.
        edges: The description of the edge features, which this layer ignores.

    Shapes:
        x: `[input rows, in_channels]`
        output: `[output rows, out_channels]`
    """

    title = "GraphSAGE"
    reduction = "mean"


class GAT(Conv):
    """The graph attention layer with one head (`gnn=gat`), like PyG's `GATConv`.

    It comes from Veličković et al., "Graph Attention Networks" (2018;
    [paper](https://arxiv.org/abs/1710.10903)). For several heads or edge features, use `Attention`.

        y_v = Σ α_vw W x_w + b, over the neighbours and v itself
        α_vw = softmax_w LeakyReLU(a · W x_w + a' · W x_v)

    Args:
        in_channels: The width of the input states.
        out_channels: The width of the output states.
        edges: The description of the edge features, which this layer ignores.

    Shapes:
        x: `[input rows, in_channels]`
        output: `[output rows, out_channels]`
    """

    title = "GAT"
    pads = True
    reads = Reads()

    def __init__(self, in_channels: int, out_channels: int, edges: Edges, **settings: Any) -> None:
        super().__init__(**settings)
        self.linear = Linear(in_channels, out_channels, bias=False)
        self.to_source, self.to_target = (
            nn.Parameter(torch.empty(1, out_channels)) for _ in range(2)
        )
        self.bias = nn.Parameter(torch.zeros(out_channels))
        for weight in (self.linear.weight, self.to_source, self.to_target):
            nn.init.xavier_uniform_(weight)

    def forward(self, x: Tensor, block: Block) -> Tensor:
        z, entries, source = self.linear(x), block.neighbours.target, block.neighbours.source
        assert source is not None
        as_source, as_target = linear(z, torch.cat([self.to_source, self.to_target])).split(1, 1)
        as_target = block.own(as_target)
        scores = (
            source.spread(as_source, onto=entries.spread(as_target)),
            block.own(as_source, onto=as_target),
        )
        attention, own_attention = entries.softmax(
            *(nn.functional.leaky_relu(s[:, 0], 0.2) for s in scores)
        )
        attended = replace(block.neighbours, target=replace(entries, weight=attention))
        return attended.sum(z, own=block.previous, scale=own_attention).add_(self.bias)


class PNA(Conv):
    """The principal neighbourhood aggregation layer, without degree scalers (`gnn=pna`).

    It comes from Corso et al., "Principal Neighbourhood Aggregation for Graph Nets" (2020;
    [paper](https://arxiv.org/abs/2004.05718)). This is the form that the GNN-AK paper calls `PNA*`.

        m_vw = MLP(x_v ‖ x_w ‖ E(e_vw))
        y_v = MLP(x_v ‖ mean m ‖ min m ‖ max m ‖ std m ‖ Emb(degree))

    Args:
        in_channels: The width of the input states.
        out_channels: The width of the output states.
        edges: The description of the edge features, from `inputs.edges`.

    Shapes:
        x: `[input rows, in_channels]`
        output: `[output rows, out_channels]`
    """

    title = "PNA"
    pads = True
    degrees = Degrees(vocabulary=200)
    reads = Reads(block_views=(degrees,))
    stores_messages = True

    def __init__(self, in_channels: int, out_channels: int, edges: Edges, **settings: Any) -> None:
        super().__init__(**settings)
        self.edge_embedding = edges.embedding(in_channels)
        self.degree_embedding = Embeddings([self.degrees.vocabulary], in_channels)
        self.message = Steps(["linear:3x", "norm", "relu", "linear"], 3 * in_channels, in_channels)
        hidden = f"linear:{6 * in_channels}"
        self.update = Steps([hidden, "norm", "relu", "linear"], 6 * in_channels, out_channels)

    def forward(self, x: Tensor, block: Block) -> Tensor:
        own, entries, source = block.own(x), block.neighbours.target, block.neighbours.source
        assert source is not None and block.neighbours.edge is not None
        edge_x = block.neighbours.edge.spread(self.edge_embedding(block.edges))
        ends = [entries.spread(own), source.spread(x), edge_x]
        messages = self.message(torch.cat(ends, dim=1), block.entry_size())
        mean, low, high = (entries.pool(messages, how) for how in ("mean", "min", "max"))
        std = (entries.pool((messages - entries.spread(mean)).square(), "mean") + 1e-5).sqrt()
        degree = self.degree_embedding(block.views[self.degrees])
        return self.update(torch.cat([own, mean, low, high, std, degree], dim=1), block.size)


class EdgeConditioned(Conv):
    """The layer whose weight matrices depend on the edge features (`gnn=k1`), like PyG's `NNConv`.

    It is the 1-GNN layer of Morris et al., "Weisfeiler and Leman Go Neural" (2019;
    [paper](https://arxiv.org/abs/1810.02244)).

        y_v = x_v W + Σ x_w Θ(e_vw) + b, where an MLP gives the matrix Θ

    Args:
        in_channels: The width of the input states.
        out_channels: The width of the output states.
        edges: The description of the edge features, from `inputs.edges`.

    Shapes:
        x: `[input rows, in_channels]`
        output: `[output rows, out_channels]`
    """

    pads = True
    reads = Reads(edges=True, block_views=(edge_tiles,))

    def __init__(self, in_channels: int, out_channels: int, edges: Edges, **settings: Any) -> None:
        super().__init__(**settings)
        self.columns = edges.columns
        self.own = Linear(in_channels, out_channels)
        nn.init.zeros_(self.own.bias)
        edge_width = one_hot_width(edges.columns) or 1
        self.matrices = Steps(
            ["linear:128", "relu", "linear"], edge_width, in_channels * out_channels
        )

    @classmethod
    def title_in(cls, stack: StackSettings) -> str:
        return "-".join(map(str, [1, *stack.sets, "GNN"]))

    def forward(self, x: Tensor, block: Block) -> Tensor:
        edges, tiles = declared(block.edges, "edges=True"), block.views[edge_tiles]
        edge_x = one_hot(edges, self.columns) if self.columns else x.new_ones(len(edges.values), 1)
        matrices = self.matrices(edge_x).unflatten(1, (x.shape[1], self.own.out_features))
        inputs = tiles.source.spread(x).unflatten(0, (len(tiles.kind.index), TILE))
        messages = map_tiles(inputs, matrices, tiles.kind)
        return tiles.neighbours.sum(messages.flatten(0, 1), onto=block.own(self.own(x)))
