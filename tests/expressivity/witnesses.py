"""Graphs that separate the refinements, and the classes that a refinement or a network finds."""

from copy import deepcopy
from functools import cache
from itertools import product

import networkx as nx
import numpy as np
import torch

from ngnn.config.model_builder import ModelBuilder
from ngnn.data.joining import join
from ngnn.expressivity import separation
from ngnn.launch.checks import compose
from ngnn.ops.plain import MOMENTUM
from tests.helpers import FLOAT64, relabelled, shaken

SKIPS = (2, 3, 4, 5, 6, 9, 11, 12, 13, 16)


def csl(nodes, *skips):
    return [nx.circulant_graph(nodes, [1, skip]) for skip in skips]


def rings(half):
    return [nx.cycle_graph(2 * half), nx.disjoint_union(*[nx.cycle_graph(half)] * 2)]


def paths(*lengths):
    return nx.disjoint_union_all(map(nx.path_graph, lengths))


def with_edges(graph, *edges):
    return nx.Graph([*graph.edges, *edges])


def on_torus(*steps):
    cells = product(range(4), range(4), steps)
    return nx.Graph((4 * x + y, 4 * ((x + a) % 4) + (y + b) % 4) for x, y, (a, b) in cells)


ROOK_SHRIKHANDE = [on_torus((1, 0), (2, 0), (0, 1), (0, 2)), on_torus((1, 0), (0, 1), (1, 1))]
DECALIN_BICYCLOPENTYL = [with_edges(nx.cycle_graph(10), (0, 5)), with_edges(rings(5)[1], (0, 5))]


def collected(graphs):
    edges = [np.array(graph.edges, int).reshape(-1, 2).T for graph in graphs]
    return join([len(graph) for graph in graphs], edges).graphs()


def twice(graphs):
    """The graphs, and then each of them relabelled."""
    return collected([*graphs, *(relabelled(graph, seed) for seed, graph in enumerate(graphs))])


@cache
def config_of(command):
    return compose(f"encoder.degrees=false {command}".split())


def by_refinement(graphs, command):
    config = config_of(f"task=distinguish {command}")
    separation.check(config)
    return separation.classify(config, graphs).tolist()


@torch.no_grad()
def by_network(graphs, command):
    """In float64 and evaluation mode, with random weights that let small differences show."""
    # ReLU is linear over the narrow range of states in a regular graph; a sigmoid never is.
    keys = [] if "ppgn" in command else ["gnn.mlp"]
    keys += ["aggregation.maps"] if "=sun" in command else []
    smooth = " ".join(f"{key}=[linear,sigmoid,linear]" for key in keys)
    config = config_of(f"gnn.width=16 {smooth} {command}")
    torch.manual_seed(0)
    model = shaken(ModelBuilder(config).model(graphs.summary, 4))
    for name, parameter in model.named_parameters():
        if ".blocks." in name and name.endswith("bias"):  # summed over all pairs, it drowns walks
            parameter.zero_()
    batcher = ModelBuilder(config).batcher(graphs, graphs.summary, model, FLOAT64)
    bag = batcher.batch(np.arange(len(graphs)), training=False)
    start = deepcopy(dict(model.named_buffers()))
    model.train()(bag)
    # Nearly these graphs' statistics: at a variance of 0, rounding would grow with each layer.
    for name, statistic in model.named_buffers():
        statistic.copy_(start[name].lerp(statistic, 0.99 / MOMENTUM))
    y = model.eval()(bag).embedding
    same = (y[:, None] - y).norm(dim=2) <= 1e-12 * y.norm()
    return same.int().argmax(dim=1).unique(return_inverse=True)[1].tolist()
