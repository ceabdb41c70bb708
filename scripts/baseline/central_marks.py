"""HyMN as one would write it in PyG, with our model's weights."""

from math import factorial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GINEConv
from torch_geometric.utils import scatter

from ngnn.data.graphs import Graphs
from scripts.baseline.layers import embed, sequential


def marked_bags(graphs: Graphs, policy: Any, steps: int) -> list[Data]:
    """Copy each graph unmarked and once for each root. Our policy picks the roots, ties too."""
    graphs = policy.prepared(graphs)
    return [_marked_bag(graphs.take(np.array([i])), steps) for i in range(len(graphs))]


def _marked_bag(graph: Graphs, steps: int) -> Data:
    assert graph.picked is not None
    size, edge_index = int(graph.num_nodes[0]), torch.from_numpy(graph.edge_index)
    adjacency = torch.zeros(size, size, dtype=torch.float64)
    adjacency[edge_index[0], edge_index[1]] = 1
    walks = [adjacency.matrix_power(k).diagonal() / factorial(k) for k in range(1, steps + 1)]
    roots = torch.tensor([-1, *graph.picked[graph.picked >= 0]])
    copies = len(roots)
    return Data(
        num_nodes=copies * size,
        copies=copies,
        codes=torch.from_numpy(graph.nodes.codes).long().repeat(copies, 1),
        walks=torch.stack(walks, dim=1).float().repeat(copies, 1),
        mark=(roots[:, None] == torch.arange(size)).reshape(-1, 1),
        edge_index=torch.cat([edge_index + copy * size for copy in range(copies)], dim=1),
        edge_codes=torch.from_numpy(graph.edges.codes).long().repeat(copies, 1),
    )


class HyMN(nn.Module):
    """HyMN with the GIN layers and the pooling of the ZINC recipe."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        stack = model.stack
        self.atoms, self.bonds = model.encoder.embedding, stack.edge_embedding.codes
        self.walks, self.head = sequential(model.encoder.encodings[0]), sequential(model.head)
        self.convs = nn.ModuleList(GINEConv(nn.Identity(), train_eps=True) for _ in stack.convs)
        for layer, conv in zip(self.convs, stack.convs, strict=True):
            layer.nn, layer.eps = sequential(conv.mlp), conv.eps
        self.norms = nn.ModuleList(map(sequential, stack.after_residuals))

    def forward(self, bags: Batch) -> Tensor:
        atoms = embed(self.atoms, bags.codes)
        x, mark = torch.cat([atoms, self.walks(bags.walks.to(atoms))], dim=1), bags.mark.to(atoms)
        edges = nn.functional.pad(embed(self.bonds, bags.edge_codes), (0, 1))
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = norm(x + conv(torch.cat([x, mark], dim=1), bags.edge_index, edges).relu())
        return self.head(scatter(x, bags.batch, dim_size=bags.num_graphs) / bags.copies[:, None])
