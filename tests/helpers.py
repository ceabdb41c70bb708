"""Small graphs and models for the tests of bags, operators and networks."""

import networkx as nx
import numpy as np
import torch

from ngnn.bags.extraction import Extraction
from ngnn.batch.batcher import Batcher
from ngnn.batch.writer import Placement
from ngnn.data.graphs import Features, Graphs
from ngnn.nn import BaseGNN, Inputs

FLOAT64 = Placement(torch.device("cpu"), torch.float64)


def labelled(graph, seed):
    """The graph with two kinds of node and of edge: few enough for copies to coincide."""
    rng, graph = np.random.default_rng(seed), nx.convert_node_labels_to_integers(graph)
    nx.set_node_attributes(graph, {v: int(rng.random() < 0.25) for v in graph}, "label")
    nx.set_edge_attributes(graph, {e: int(rng.random() < 0.25) for e in graph.edges}, "label")
    return graph


def assorted(seed=0):
    """A lone node, a lone edge, no edges, a star, a ring and random graphs, connected or not."""
    graphs = [nx.empty_graph(1), nx.path_graph(2), nx.empty_graph(3), nx.star_graph(4)]
    graphs += [
        nx.cycle_graph(6),
        nx.gnp_random_graph(7, 0.45, seed),
        nx.gnm_random_graph(8, 7, seed),
    ]
    return [labelled(graph, seed + i) for i, graph in enumerate(graphs)]


def relabelled(graph, seed):
    order = np.random.default_rng(seed).permutation(len(graph)).tolist()
    return nx.relabel_nodes(graph, dict(enumerate(order)))


def flat(graphs):
    """networkx graphs on the nodes 0, 1, ... as `Graphs`."""
    starts = np.cumsum([0, *map(len, graphs)])
    edges = np.array(
        [
            (start + v, start + w, label)
            for graph, start in zip(graphs, starts, strict=False)
            for v, w, label in graph.edges(data="label", default=0)
        ],
        int,
    ).reshape(-1, 3)
    labels = [[graph.nodes[v].get("label", 0)] for graph in graphs for v in range(len(graph))]
    return Graphs.from_edges(
        np.diff(starts),
        edges[:, :2].T,
        Features.of(len(labels), np.array(labels), vocabulary=(2,)),
        Features.of(len(edges), edges[:, 2:], vocabulary=(2,)),
    )


def shaken(model):
    """In float64, with no weight left at a value, such as 0 or 1, that could hide a term."""
    for parameter in model.double().parameters():
        if parameter.requires_grad:
            parameter.data += 0.2 * torch.randn_like(parameter)
    return model


def make(scheme, graphs, policy, gnn=None, inputs=None, **settings):
    torch.manual_seed(0)
    inputs = Inputs(graphs.summary, marked=policy.marks_root, paired=policy.paired, **inputs or {})
    return shaken(
        scheme(inputs, BaseGNN(**{"layers": 3, "width": 6, **(gnn or {})}), 2, **settings)
    )


def batcher(model, graphs, policy, aligned=False, order=1, cached=True, place=FLOAT64, **settings):
    made = Batcher(graphs, Extraction(policy, aligned, order), model.needs(), place, **settings)
    if cached:
        made.prepare(None)
    return made


def trace(model, prediction):
    """What one training step yields: predictions, gradients and running statistics."""
    weights = torch.linspace(-1, 2, prediction.numel()).view_as(prediction).to(prediction)
    (prediction.sin() * weights).sum().backward()
    gradients = {
        name: torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        for name, parameter in model.named_parameters()
    }
    return {"prediction": prediction.detach(), **gradients, **dict(model.named_buffers())}


def assert_agree(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-9, atol=1e-9)
