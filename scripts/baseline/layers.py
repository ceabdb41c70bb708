"""PyG's and torch's own layers, holding the very weights of ours."""

from itertools import accumulate, cycle
from typing import Any

import torch
import torch_geometric.nn as pyg
from torch import Tensor, nn

import ngnn.nn as ours
from ngnn.nn.features import Embeddings
from ngnn.ops import BatchNorm, Linear


def batch_norm(norm: BatchNorm) -> nn.BatchNorm1d:
    plain = nn.BatchNorm1d(len(norm.weight))
    plain.weight, plain.bias = norm.weight, norm.bias
    plain.running_mean, plain.running_var = norm.running_mean, norm.running_var
    return plain


def with_torch_linears(baseline: nn.Module) -> nn.Module:
    """Return torch's own form of a module, so that the baseline does not use our kernels."""
    for module in list(baseline.modules()):
        for name, child in module.named_children():
            if isinstance(child, Linear):
                plain = nn.Linear(child.in_features, child.out_features, device="meta")
                plain.weight, plain.bias = child.weight, child.bias
                setattr(module, name, plain)
    return baseline


def sequential(steps: Any) -> nn.Sequential:
    layers: list[nn.Module] = []
    for step in steps.steps:
        if isinstance(step, BatchNorm):
            layers += [batch_norm(step), *([nn.ReLU()] if step.relu else [])]
        else:
            layers.append(step)
    return nn.Sequential(*layers)


def embed(tables: Embeddings, codes: Tensor) -> Tensor:
    offsets = cycle(accumulate(tables.vocabulary[:-1], initial=0))
    first, *others = (
        column + at if at else column for column, at in zip(codes.T, offsets, strict=False)
    )
    lookup = nn.functional.embedding
    return sum((lookup(column, tables.weight) for column in others), lookup(first, tables.weight))


def one_hot(codes: Tensor, vocabulary: tuple[int, ...], reals: Tensor) -> Tensor:
    return torch.cat([*map(nn.functional.one_hot, codes.T, vocabulary), reals], dim=1)


class Conv(nn.Module):
    """Return the PyG convolution that equals one of ours."""

    def __init__(self, conv: Any) -> None:
        super().__init__()
        self.bonds: Any = None
        self.columns: Any = None
        # PyG resets the networks that it is given, so each is put in afterwards.
        if isinstance(conv, ours.GINE):
            kind = pyg.GINEConv if conv.edge_embedding else pyg.GINConv
            layer = kind(nn.Identity(), train_eps=True)
            layer.nn, layer.eps = sequential(conv.mlp), conv.eps
            self.bonds = conv.edge_embedding.codes if conv.edge_embedding else None
        elif isinstance(conv, ours.GCN):
            layer = pyg.GCNConv(conv.linear.in_features, conv.linear.out_features)
            layer.lin, layer.bias = conv.linear, conv.bias
        elif isinstance(conv, ours.SAGE):
            layer = pyg.SAGEConv(conv.own.in_features, conv.own.out_features)
            layer.lin_l, layer.lin_r = conv.neighbours, conv.own
        elif isinstance(conv, ours.GraphConv):
            layer = pyg.GraphConv(conv.own.in_features, conv.own.out_features)
            layer.lin_rel, layer.lin_root = conv.neighbours, conv.own
        elif isinstance(conv, ours.GAT):
            layer = pyg.GATConv(conv.linear.in_features, conv.linear.out_features)
            layer.lin, layer.bias = conv.linear, conv.bias
            layer.att_src, layer.att_dst = conv.to_source, conv.to_target
        else:
            layer = pyg.NNConv(
                conv.own.in_features, conv.own.out_features, nn.Identity(), bias=False
            )
            layer.nn, layer.lin, self.columns = sequential(conv.matrices), conv.own, conv.columns
        self.layer = layer

    def forward(
        self, x: Tensor, edge_index: Tensor, codes: Tensor, reals: Tensor | None = None
    ) -> Tensor:
        if self.bonds:
            return self.layer(x, edge_index, embed(self.bonds, codes))
        if self.columns and reals is not None:
            return self.layer(x, edge_index, one_hot(codes, self.columns.vocabulary, reals.to(x)))
        return self.layer(x, edge_index)
