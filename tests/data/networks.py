"""PyG data as users have it. In each graph, a node's class is whether it is on a triangle."""

import networkx as nx
import numpy as np
import torch
from torch_geometric.data import Data


def network(nodes=80, seed=0, masks=(), unlabelled=0):
    graph = nx.gnm_random_graph(nodes, 2 * nodes, seed)
    y = torch.tensor([int(count > 0) for count in nx.triangles(graph).values()])
    y[:unlabelled] = -1
    edge_index = torch.tensor(list(graph.to_directed().edges)).T
    data = Data(edge_index=edge_index, y=y, num_nodes=nodes)
    for part, name in enumerate(masks):
        data[name] = torch.arange(nodes) % 4 == part
    return data


def with_kinds():
    """Most nodes are of kind 1."""
    return network().update({"x": torch.tensor([0, 1, 1, 1, 2]).repeat(16)[:, None]})


def several(count=12):
    graphs = [network(8 + seed % 3, seed) for seed in range(count)]
    del graphs[1].y
    return graphs


def sparse(nodes):
    ends = torch.from_numpy(np.random.default_rng(0).integers(nodes, size=(2, 5 * nodes // 2)))
    ends = ends[:, ends[0] != ends[1]]
    keys = torch.cat([ends[0] * nodes + ends[1], ends[1] * nodes + ends[0]]).unique()
    edge_index = torch.stack([keys // nodes, keys % nodes])
    return Data(
        edge_index=edge_index,
        y=(edge_index[0].bincount(minlength=nodes) > 4).long(),
        num_nodes=nodes,
    )
