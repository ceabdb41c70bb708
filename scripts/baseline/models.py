"""Nested GNN, DS-GNN, DSS-GNN and SUN as one would write them in PyG, with our models' weights."""

from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch
from torch_geometric.utils import scatter

import ngnn.nn as ours
from scripts.baseline.central_marks import HyMN
from scripts.baseline.ego_pairs import I2
from scripts.baseline.layers import Conv, batch_norm, embed, one_hot, sequential, with_torch_linears


class Baseline(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.encoder, self.head = model.encoder, sequential(model.head)
        self.subgraph_pool = model.subgraph_pool

    def forward(self, bags: Batch) -> Tensor:
        x = self.layers_on(self.inputs(bags), bags)
        if self.subgraph_pool == "centre":
            h = x[bags.root]
        else:
            h = scatter(x, bags.ego, dim_size=len(bags.root), reduce=self.subgraph_pool)
        return self.head(self.readout(h, bags.batch[bags.root], bags.num_graphs))

    def inputs(self, bags: Batch) -> Tensor:
        encoder, reals = self.encoder, bags.reals.to(self.head[-1].weight)
        distance = None
        for level in encoder.positions.levels:
            distance = embed(level.spd, bags.spd) + level.resistance(bags.resistance.to(reals))
        if encoder.embedding:
            x = embed(encoder.embedding, bags.codes)
            return torch.cat([x if distance is None else x + distance, reals], dim=1)
        x = one_hot(bags.codes, encoder.inputs.summary.nodes.vocabulary, reals)
        return x if distance is None else torch.cat([distance, x], dim=1)

    def layers_on(self, x: Tensor, bags: Batch) -> Tensor:
        raise NotImplementedError

    def readout(self, h: Tensor, graph: Tensor, num_graphs: int) -> Tensor:
        return scatter(h, graph, dim_size=num_graphs, reduce="mean")


class Nested(Baseline):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        stack = model.stack
        self.convs = nn.ModuleList(Conv(conv) for conv in stack.convs)
        self.afters = nn.ModuleList(sequential(after) for after in stack.afters)
        self.dropout, self.first_kept = nn.Dropout(stack.dropout.p), stack.first_kept
        virtual = stack.virtual_node
        self.start = virtual.start if virtual else None
        self.updates = nn.ModuleList(map(sequential, virtual.updates if virtual else []))

    def layers_on(self, x: Tensor, bags: Batch) -> Tensor:
        states = [x]
        u = None if self.start is None else self.start.expand(bags.num_graphs, -1)
        for layer, (conv, after) in enumerate(zip(self.convs, self.afters, strict=True)):
            if u is not None:
                x = x + u[bags.batch]
                if layer < len(self.updates):
                    u = self.updates[layer](u + scatter(x, bags.batch, dim_size=len(u)))
            x = self.dropout(after(conv(x, bags.edge_index, bags.edge_codes, bags.edge_reals)))
            states.append(x)
        return torch.cat(states[self.first_kept :], dim=1)


class DS(Nested):
    """DS-GNN with the invariant set encoder of the ZINC recipes."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.each, self.after_pooling = model.each, sequential(model.after_pooling)

    def readout(self, h: Tensor, graph: Tensor, num_graphs: int) -> Tensor:
        for linear in self.each:
            h = nn.functional.elu(linear(h))
        return self.after_pooling(super().readout(h, graph, num_graphs))


class NormedConv(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.conv, self.norm = Conv(layer.conv), batch_norm(layer.norm)

    def forward(self, x: Tensor, edge_index: Tensor, codes: Tensor) -> Tensor:
        return self.norm(self.conv(x, edge_index, codes))


class DSS(Baseline):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.within = nn.ModuleList(map(NormedConv, model.within))
        self.across = nn.ModuleList(map(NormedConv, model.across))

    def layers_on(self, x: Tensor, bags: Batch) -> Tensor:
        for within, across in zip(self.within, self.across, strict=True):
            mean = scatter(x, bags.node, dim_size=len(bags.root), reduce="mean")
            common = across(mean, bags.graph_edge_index, bags.graph_edge_codes)
            x = (within(x, bags.edge_index, bags.edge_codes) + common[bags.node]).relu()
        return x


class SunLayer(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.u = nn.ModuleList(sequential(getattr(layer, f"u{i}")) for i in range(1, 7))
        self.c1, self.c3 = Conv(layer.c1), Conv(layer.c3)
        self.c2, self.c4 = NormedConv(layer.c2), NormedConv(layer.c4)
        self.norm1, self.norm3 = batch_norm(layer.norm1), batch_norm(layer.norm3)

    def forward(self, x: Tensor, bags: Batch, others: Tensor) -> Tensor:
        u1, u2, u3, u4, u5, u6 = self.u
        ego, graph = (
            (bags.edge_index, bags.edge_codes),
            (bags.graph_edge_index, bags.graph_edge_codes),
        )
        root = x[bags.root]
        row = scatter(x, bags.ego, dim_size=len(root))
        column = scatter(x, bags.node, dim_size=len(root), reduce="mean")
        y = u1(x) + (u2(root) + u4(row))[bags.ego]
        y = y + (u3(root) + self.c2(column, *graph))[bags.node]
        y = y.index_add(0, others, self.norm1(self.c1(x, *ego)[others]))
        diagonal = u5(root) + u6(row) + self.norm3(self.c3(x, *ego)[bags.root])
        return y.index_copy(0, bags.root, diagonal + self.c4(column, *graph)).relu()


class SUN(Baseline):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.layers = nn.ModuleList(map(SunLayer, model.layers))

    def layers_on(self, x: Tensor, bags: Batch) -> Tensor:
        others = (bags.node != bags.ego).nonzero()[:, 0]
        for layer in self.layers:
            x = layer(x, bags, others)
        return x


def in_plain_pyg(model: ours.Scheme) -> nn.Module:
    """Return the model in plain PyG. It holds the same parameter and buffer tensors."""
    kinds: dict[type, Any] = {ours.Nested: Nested, ours.DS: DS, ours.DSS: DSS, ours.SUN: SUN}
    kinds |= {ours.HyMN: HyMN, ours.I2: I2}
    return with_torch_linears(kinds[type(model)](model))
