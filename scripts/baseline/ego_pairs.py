"""I²-GNN's model for ZINC as its authors write it in PyG, with our model's weights."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.utils import k_hop_subgraph, scatter

from ngnn.data.graphs import Graphs
from scripts.baseline.layers import Conv, embed, sequential
from scripts.baseline.subgraphs import distances_from


class PairBag(Data):
    """The copies of one graph as a disjoint union, with `node` and `pair` for each."""

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        sizes = {"node": len(self.graph), "owner": len(self.graph), "pair": len(self.owner)}
        sizes |= {"ends": self.num_nodes, "graph": 1}
        return sizes[key] if key in sizes else super().__inc__(key, value, *args, **kwargs)


def pair_bags(graphs: Graphs, hops: int) -> list[PairBag]:
    return [_pair_bag(graphs.take(np.array([i])), hops) for i in range(len(graphs))]


def _pair_bag(graph: Graphs, hops: int) -> PairBag:
    size, edge_index = int(graph.num_nodes[0]), torch.from_numpy(graph.edge_index)
    nodes, edges, edge_ids, ends, owners, spd, resistances = [], [], [], [], [], [], []
    offset = 0
    for root in range(size):
        members, links, position, kept = k_hop_subgraph(
            root, hops, edge_index, relabel_nodes=True, num_nodes=size
        )
        i = int(position)
        from_i = distances_from(links.numpy(), len(members), i)
        for j in links[1, links[0] == i].tolist() or [i]:
            from_j = distances_from(links.numpy(), len(members), j)
            spd.append(np.hstack([2 * from_i[0], 2 * from_j[0] + (i != j)]))
            resistances.append(np.hstack([from_i[1], from_j[1]]))
            nodes.append(members)
            edges.append(links + offset)
            edge_ids.append(kept.nonzero()[:, 0])
            ends.append([i + offset, j + offset])
            owners.append(root)
            offset += len(members)
    node = torch.cat(nodes)
    return PairBag(
        num_nodes=offset,
        graph=torch.zeros(size, dtype=torch.long),
        codes=torch.from_numpy(graph.nodes.codes).long()[node],
        edge_index=torch.cat(edges, dim=1),
        edge_codes=torch.from_numpy(graph.edges.codes).long()[torch.cat(edge_ids)],
        spd=torch.from_numpy(np.concatenate(spd)),
        resistances=torch.from_numpy(np.concatenate(resistances)).float(),
        node=node,
        pair=torch.repeat_interleave(torch.tensor([len(each) for each in nodes])),
        ends=torch.tensor(ends),
        owner=torch.tensor(owners),
    )


def _mean(x: Tensor, group: Tensor, groups: int) -> Tensor:
    return scatter(x, group, dim_size=groups, reduce="mean")


def _z(place: Any, bags: Batch) -> Tensor:
    table = place.codes.weight
    embedded = nn.functional.embedding(bags.spd, table).sum(1)
    return embedded + place.resistance(bags.resistances.to(table))


def _per_node(y: Tensor, gate: Tensor, bags: Batch) -> Tensor:
    g = y * gate.sigmoid()
    pairs = torch.cat([_mean(g, bags.pair, len(bags.owner)), g[bags.ends].flatten(1)], dim=1)
    nodes = len(bags.graph)
    return torch.cat([_mean(pairs, bags.owner, nodes), _mean(y, bags.node, nodes)], dim=1)


class I2(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.atoms, self.layers = model.encoder.embedding, model.layers
        self.convs = nn.ModuleList(Conv(layer.conv) for layer in model.layers)
        self.afters = nn.ModuleList(sequential(layer.after) for layer in model.layers)
        self.place, self.gate, self.head = model.place, model.gate, sequential(model.head)

    def forward(self, bags: Batch) -> Tensor:
        x = torch.cat([embed(self.atoms, bags.codes), bags.codes], dim=1)
        for depth, layer in enumerate(self.layers):
            z = _z(layer.place, bags)
            y = self.convs[depth](torch.cat([x, z], dim=1), bags.edge_index, bags.edge_codes)
            y = torch.cat([y, _per_node(y, layer.gate(z), bags)[bags.node]], dim=1)
            y = self.afters[depth](layer.mix_out(layer.mix_in(y).relu()))
            x = x + y if depth else y
        nodes = _per_node(x, self.gate(_z(self.place, bags)), bags)
        return self.head(_mean(nodes, bags.graph, bags.num_graphs))
