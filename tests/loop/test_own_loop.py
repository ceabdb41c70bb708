"""`ngnn.loop` against the command line's training, and against single copies."""

import copy
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import l1_loss
from torch_geometric.data import Batch, Data
from torch_geometric.utils import from_networkx

import ngnn
from ngnn import data
from ngnn.bags import Reads, Tie
from ngnn.config.composer import shipped
from ngnn.data import splits
from ngnn.errors import UserError
from ngnn.launch import checks
from ngnn.loop import BagLoader, SubgraphGNN
from ngnn.nn import Encoder, Scheme
from ngnn.ops import State, cpu, forms
from ngnn.runtime.runtime import derive_seed
from ngnn.training.trainer import draw_batches, epoch_order
from tests.helpers import assert_agree, shaken, trace

SMALL = "gnn.width=6 gnn.layers=2"


def graphs(count=12):
    """With two integer columns on the nodes, and one on the edges."""
    rng, made = np.random.default_rng(0), []
    for seed in range(count):
        graph = nx.gnm_random_graph(5 + seed % 3, 6, seed)
        nx.set_edge_attributes(graph, {e: int(rng.random() < 0.2) for e in graph.edges}, "kind")
        given = from_networkx(graph)
        x = torch.from_numpy(rng.random((len(graph), 2)) < 0.15).long() * torch.tensor([1, 4])
        y = torch.tensor([[rng.normal()]], dtype=torch.float64)
        made.append(Data(x, given.edge_index, given.kind, y, name=f"graph {seed}"))
    return made


GRAPHS = graphs()


class Centring(Scheme):
    reads = Reads(tie=Tie.NODE)

    def __init__(self, inputs, gnn, num_outputs):
        super().__init__()
        self.encoder, self.depth = Encoder(inputs), 1
        self.conv = gnn.conv(self.encoder.out_channels, gnn.width, inputs.edges)
        self.head = nn.Linear(gnn.width, num_outputs)

    def states(self, bag):
        x, nodes = self.conv(self.encoder(bag), bag.block(0)), bag.rows(1).by_node
        return [State((x - nodes.spread(nodes.pool(x, "mean"))).tanh(), bag.rows(1))]


class Miscounting(Centring):
    def states(self, bag):
        ((x, rows),) = super().states(bag)
        return [State(x + x.sum(dim=0), rows)]


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setitem(sys.modules, "own_loop", sys.modules[__name__])
    for scheme in (Centring, Miscounting):
        monkeypatch.setattr(scheme, "__module__", "own_loop")


def step(overrides, dataset=GRAPHS, device="cpu", **parts):
    torch.manual_seed(0)
    model = shaken(SubgraphGNN(dataset, 2, overrides, **parts)).to(device)
    (batch,) = BagLoader(model, dataset, len(dataset))
    return trace(model, model(batch))


def test_a_plain_loop_gives_the_losses_and_scores_of_the_command_line(tmp_path):
    design = f"{SMALL} policy=ego_plus policy.hops=2 aggregation=dss encoder.width=6"
    command = (
        f"{design} dataset=pyg dataset._target_=own_loop.graphs split.folds=3 split.only=0 "
        "train.epochs=3 train.batch_size=3 train.standardize=false precision=float64 device=cpu"
    )
    (run,) = ngnn.train(f"{command} output_dir={tmp_path}").runs
    config = checks.compose(command.split())
    split = splits.folds(data.load(config.dataset, tmp_path, tmp_path), config.split)[0]

    torch.manual_seed(derive_seed(0, 0))
    model = SubgraphGNN(GRAPHS, 1, design).double()
    optimizer = torch.optim.Adam(model.parameters())
    valid = BagLoader(model, [GRAPHS[i] for i in split.valid], 99)
    for epoch in range(3):
        order = np.concatenate(draw_batches(split.train, config.train, epoch_order(0, 0, epoch)))
        train, total = BagLoader(model, GRAPHS, 3, sampler=order), 0
        for batch in train:
            optimizer.zero_grad()
            (loss := l1_loss(model(batch), batch.y)).backward()
            optimizer.step()
            total += loss.item() * batch.num_graphs
        with model.evaluating(train):
            (error,) = (l1_loss(model(batch), batch.y).item() for batch in valid)
        assert model.training
        assert total / len(order) == pytest.approx(run.train_loss[epoch], rel=1e-6)
        assert error == pytest.approx(run.valid_score[epoch], rel=1e-6)


@pytest.mark.parametrize(
    "scheme",
    [
        pytest.param(name, marks=() if name in ("nested", "sun", "hymn") else pytest.mark.slow)
        for name in shipped().options("aggregation")
    ],
)
def test_every_scheme_equals_its_unshared_form(scheme, monkeypatch):
    monkeypatch.setattr("ngnn.ops.Dropout.forward", lambda self, x: x)
    design = f"gnn.width=8 gnn.layers=2 aggregation={scheme}"
    assert_agree(step(design), step(f"{design} engine.share=false"))


def test_rows_are_shared_until_dropout_parts_them():
    model, rows = SubgraphGNN(GRAPHS, 1, f"{SMALL} gnn.dropout=0.5"), []
    last = [each for each in model.modules() if isinstance(each, ngnn.nn.Conv)][-1]
    last.register_forward_hook(lambda module, inputs, output: rows.append(len(output)))
    (batch,) = BagLoader(model, GRAPHS, 12)
    model.eval()(batch), model.train()(batch)
    copies = sum(
        len(nx.ego_graph(graph, root, 3))
        for graph in (nx.gnm_random_graph(5 + seed % 3, 6, seed) for seed in range(12))
        for root in graph
    )
    assert rows[0] < copies / 2 and rows[1] == copies


def test_ones_own_scheme_shares_and_is_checked():
    shared = step("gnn.width=6 policy.hops=1", aggregation=Centring)
    assert_agree(shared, step("gnn.width=6 policy.hops=1 engine.share=false", aggregation=Centring))
    with pytest.raises(UserError, match="other results on shared rows"):
        step("gnn.width=6", aggregation=Miscounting)


def test_a_batch_has_pygs_attributes_and_any_way_of_batching_gives_one_prediction():
    model = SubgraphGNN(GRAPHS, 2, f"{SMALL} engine.workers=2").eval()
    loader = BagLoader(model, GRAPHS, 5, shuffle=True, drop_last=True)
    batches = list(loader)
    assert len(loader) == len(batches) == 2
    batch = batches[0].to("cpu")
    plain = Batch.from_data_list([GRAPHS[i] for i in batch.ids])
    assert batch.name == plain.name and not hasattr(batch, "nothing")
    for name in ("y", "edge_index", "batch"):
        assert getattr(batch, name).equal(plain[name])
    torch.testing.assert_close(model(plain), model(batch))
    torch.testing.assert_close(model(plain[3])[0], model(batch)[3])
    torch.testing.assert_close(copy.deepcopy(model).double()(batch).float(), model(batch))
    lone = Data(torch.zeros(1, 2).long())
    assert model(lone).isfinite().all()


def test_a_gpus_kernels_are_checked_even_where_the_first_pass_is_inference(monkeypatch, caplog):
    expected = step(SMALL)
    monkeypatch.setattr(forms, "KERNELS", {"cpu": SimpleNamespace(**vars(cpu))})
    assert_agree(step(f"{SMALL} engine.workers=2"), expected)
    model = SubgraphGNN(GRAPHS, 1, SMALL).eval()
    with torch.inference_mode():
        sound = model(GRAPHS[0])
    assert forms.KERNELS and "plain torch" not in caplog.text

    def doubled(*arguments):
        return 2 * cpu.gather(*arguments)

    forms.KERNELS["cpu"].gather, model._checked_on = doubled, set()
    torch.testing.assert_close(model(GRAPHS[0]), sound)
    assert "goes on with plain torch" in caplog.text


def test_a_prediction_for_each_node():
    model = SubgraphGNN(GRAPHS, 3, f"{SMALL} dataset.level=node").eval()
    (batch,) = BagLoader(model, GRAPHS, 2, sampler=[4, 2])
    torch.testing.assert_close(model(batch), torch.cat([model(GRAPHS[4]), model(GRAPHS[2])]))
    assert model(batch).shape == (6 + 7, 3)


def test_the_manuals_loop():
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    scope = {}
    exec(re.search(r"in your own loop\n.*?```python\n(.*?)```", page, re.S)[1], scope)
    assert 0 <= scope["correct"] <= 8
    assert scope["optimizer"].state and scope["model"].training
    exec(re.search(r"changed batches\n.*?```python\n(.*?)```", page, re.S)[1], scope)
    assert scope["linear"].weight.grad.abs().sum() > 0


def test_mistakes_are_named():
    model, first = SubgraphGNN(GRAPHS, 1, SMALL), GRAPHS[0]
    for wrong, message in (
        (Data(first.x + 9, first.edge_index, first.edge_attr), "category.*all parts of the data"),
        (Data(first.x.float(), first.edge_index, first.edge_attr), "0 integer and 2 real"),
        (Data(first.x, first.edge_index[:, 1:], first.edge_attr[1:]), "Graph 0 has a one-way"),
        (first.x, "not of Tensor"),
    ):
        with pytest.raises(UserError, match=message):
            BagLoader(model, [wrong])
    with pytest.raises(UserError, match="other settings"):
        SubgraphGNN(GRAPHS, 1, "policy.hops=1")(next(iter(BagLoader(model, GRAPHS))))
    with pytest.raises(UserError, match=r"train\.lr=0\.1 would have no effect"):
        SubgraphGNN(GRAPHS, 1, "train.lr=0.1")
    with pytest.raises(UserError, match="go in the overrides"):
        SubgraphGNN(GRAPHS, 1, policy="ego")


@pytest.mark.gpu
@pytest.mark.parametrize("scheme", ["nested", "dss", "sun"])
def test_a_gpu_gives_the_step_of_a_cpu(scheme):
    design = f"{SMALL} aggregation={scheme}"
    on_gpu = step(design, device="cuda")
    assert on_gpu["prediction"].is_cuda
    torch.testing.assert_close(on_gpu, step(design), check_device=False, rtol=1e-6, atol=1e-6)
    model = SubgraphGNN(GRAPHS, 1, design).cuda()
    loader = BagLoader(model, GRAPHS, 4, shuffle=True)
    with model.evaluating(loader):
        assert all((model(batch) - batch.y).isfinite().all() for batch in loader)
