"""Packing, and collation by both kernels."""

import networkx as nx
import numpy as np
import pytest
import torch

from ngnn import bags, data, nn
from ngnn.batch import shapes, trees
from ngnn.batch.collation import Collator, Plan
from ngnn.batch.writer import Dim, Placement
from ngnn.config.model_builder import ModelBuilder
from ngnn.engine.epochs import shapes_of
from ngnn.launch.checks import compose
from ngnn.ops import forms
from ngnn.training.trainer import batches_of_epochs
from tests.helpers import assert_agree, assorted, batcher, flat, labelled, make, trace

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SPD = {"distances": ("spd", "resistance")}


def test_a_graph_with_more_rows_than_sixteen_bits_count_keeps_its_indices():
    graphs = flat([*assorted(), labelled(nx.gnm_random_graph(200, 300, seed=0), 0)])
    model = make(nn.SUN, graphs, bags.NodeMarked(), {"layers": 1, "width": 2})
    host, ids = batcher(model, graphs, bags.NodeMarked(), aligned=True), np.array([3, 7, 0, 7])
    packed = host.packed(np.arange(8), None)
    assert packed.packs.lengths.max() > 2**16
    with torch.no_grad():
        assert_agree(model(packed.batch(ids, True))[0], model(host.batch(ids, True))[0])


def test_a_view_that_shares_rows_between_graphs_is_packed_graph_by_graph():
    def by_degree(bag):
        degrees, kind = np.unique(bag.chosen.graphs.degree, return_inverse=True)
        kinds = Dim(len(degrees), "degrees")
        return bag.writer.lookup(kind, bag.nodes, kinds), bag.writer.reals(degrees[:, None], kinds)

    graphs, ids = flat(assorted()), np.array([5, 3, 4])
    model = make(nn.Nested, graphs, bags.Ego(1))
    model.reads |= bags.Reads(views=(by_degree,))
    packed = batcher(model, graphs, bags.Ego(1)).packed(np.arange(7), None)
    kind, degrees = packed.batch(ids, True).views[by_degree]
    assert kind.spread(degrees)[:, 0].tolist() == graphs.take(ids).degree.tolist()


@pytest.mark.parametrize("padded", [False, True])
def test_tritons_collation_gives_the_hosts_gradients_and_numbas_tensors(monkeypatch, padded):
    triton = pytest.importorskip("ngnn.ops.triton")
    monkeypatch.setattr("ngnn.batch.collation_kernel.FILLERS", 1)
    graphs, ids = flat([*assorted(), labelled(nx.path_graph(300), 0)]), np.array([7, 2, 5])
    gnn = {"conv": nn.GINE, "layers": 1, "width": 2}
    model, twin = (make(nn.Nested, graphs, bags.Ego(2), gnn, SPD) for _ in range(2))
    expected = trace(twin, twin(batcher(twin, graphs, bags.Ego(2)).batch(ids, True)).prediction)

    monkeypatch.setattr(forms, "KERNELS", {DEVICE: triton})
    place = Placement(torch.device(DEVICE), torch.float64)
    packs = batcher(model, graphs, bags.Ego(2), place=place).packed(np.arange(8), None).packs
    lengths = packs.totals(ids[None])[0]
    plan = Plan(packs, shapes.padded(lengths, packs.layout.dims) if padded else lengths, padded)
    selection = packs.locate(np.append(ids, packs.absent))
    bag = Collator(plan).load(*selection)
    found = trace(model, model.to(DEVICE)(bag).prediction[:3])
    torch.testing.assert_close(found, expected, rtol=1e-6, atol=1e-6, check_device=False)
    if DEVICE == "cpu":
        monkeypatch.setattr(forms, "KERNELS", {})
        assert all(map(torch.equal, *map(trees.tensors, (bag, Collator(plan).load(*selection)))))


@pytest.mark.data
@pytest.mark.parametrize("recipe", ["zinc100k/ds", "zinc100k/dss", "zinc500k/sun"])
def test_a_zinc_schedule_has_under_15_percent_of_padding(recipe, data_dir, tmp_path_factory):
    config = compose([f"experiment={recipe}", "train.epochs=400"])
    graphs = data.load(config.dataset, data_dir, tmp_path_factory.getbasetemp()).graphs
    graphs, builder, ids = graphs.take(np.arange(3000)), ModelBuilder(config), np.arange(3000)
    model, place = builder.model(graphs.summary, 1), Placement(torch.device("cpu"), torch.float32)
    packs = builder.batcher(graphs, graphs.summary, model, place).packed(ids, None).packs
    chosen, places, _ = shapes_of(packs, epochs := list(batches_of_epochs(ids, config, 0)))
    whole = [batch for batches in epochs for batch in batches[:-1]]
    lengths = packs.totals(packs.as_matrix(whole, places))
    rows = packs.layout.layer_rows(model.depth)
    padded = chosen[shapes.smallest_fitting(lengths, chosen)]
    assert padded[:, rows].sum() < 1.15 * lengths[:, rows].sum()
