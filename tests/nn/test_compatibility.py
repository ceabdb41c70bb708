"""Every cell of the compatibility table in the manual either trains or is refused, as it says."""

import re
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ngnn.batch import packs, trees
from ngnn.batch.feeding import Padder
from ngnn.batch.packing import Unpackable, cut
from ngnn.batch.writer import Placement
from ngnn.config.model_builder import ModelBuilder
from ngnn.engine.preparation import offer_kernels
from ngnn.errors import UserError
from ngnn.launch.checks import compose
from ngnn.ops import forms
from ngnn.settings.model import AXES
from tests.helpers import FLOAT64, assert_agree, assorted, flat, trace

MANUAL = (Path(__file__).parents[2] / "docs/models.md").read_text()
GRAPHS = flat(assorted())
CONF = Path(__file__).parents[2] / "conf"


def options(group):
    return sorted({path.stem for path in (CONF / group).glob("*.yaml")} - {"auto"})


def cells(corner):
    """(row, column, works) for the table whose first heading is `corner`."""
    table = re.search(rf"^\| {corner} \|.*?\n\n", MANUAL, re.S | re.M)[0]
    header, _, *rows = (re.split(r"\s*\|\s*", line)[1:-1] for line in table.strip().splitlines())
    return [
        (scheme, option, cell == "yes")
        for row in rows
        for scheme in re.findall(r"`(\w+)`", row[0])
        for title, cell in zip(header[1:], row[1:], strict=True)
        for option in re.findall(r"`(\w+)`", title)
    ]


CELLS = [(axis, *cell) for axis in ("gnn", "policy") for cell in cells(f"Scheme and {axis}")]


@pytest.fixture(scope="module")
def configure():
    """Composing takes longer than training here, so each option is composed once."""
    alone = {
        (axis, option): compose([f"{axis}={option}", "gnn.width=4", "gnn.layers=2"])
        for axis in AXES
        for option in options(axis)
    }

    def configure(scheme, axis, option):
        section = getattr(alone[axis, option], axis)
        return alone["aggregation", scheme].model_copy(update={axis: section})

    return configure


def step(config, device="cpu", dtype=torch.float64, share=True):
    ModelBuilder(config).check()
    torch.manual_seed(0)
    model = ModelBuilder(config).model(GRAPHS.summary, 2).to(device, dtype)
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    place = Placement(torch.device(device), dtype)
    offer_kernels(place.device)
    batcher = ModelBuilder(config).batcher(GRAPHS, GRAPHS.summary, model, place)
    return trace(model, model(batcher.batch(np.arange(7), True, share=share)).prediction)


def test_the_tables_cover_every_option():
    for axis in ("gnn", "policy"):
        listed = sorted((scheme, option) for a, scheme, option, _ in CELLS if a == axis)
        assert listed == [(s, option) for s in options("aggregation") for option in options(axis)]


@pytest.mark.parametrize(("axis", "scheme", "option", "works"), CELLS)
def test_cell(configure, axis, scheme, option, works):
    config = configure(scheme, axis, option)
    if not works:
        with pytest.raises(UserError, match=rf"{axis}={option}\b"):
            ModelBuilder(config).check()
        return
    shared = step(config)
    assert all(tensor.isfinite().all() for tensor in shared.values())
    torch.testing.assert_close(shared, step(config, share=False), rtol=1e-7, atol=1e-7)


ON_A_DEVICE = [(scheme, "gnn", "gine") for scheme in options("aggregation")]
ON_A_DEVICE += [("nested", "gnn", gnn) for gnn in options("gnn")]


@pytest.mark.parametrize("choice", ON_A_DEVICE, ids="-".join)
def test_the_plain_forms_give_the_same(configure, choice, monkeypatch):
    tuned = step(configure(*choice))
    monkeypatch.setattr(forms, "KERNELS", {})
    assert_agree(step(configure(*choice)), tuned)


@pytest.mark.parametrize("choice", ON_A_DEVICE, ids="-".join)
def test_every_model_pads_and_packs_all_graphs_in_one_pass(configure, choice, monkeypatch):
    builder, counts = ModelBuilder(configure(*choice)), []
    assert builder.pads
    model = builder.model(GRAPHS.summary, 2).double().eval()
    batcher, ids = builder.batcher(GRAPHS, GRAPHS.summary, model, FLOAT64), np.arange(7)
    if builder.policy.cls.random:
        with pytest.raises(Unpackable, match="drawn anew"):
            batcher.packed(ids, None)
        return
    monkeypatch.setattr(packs, "cut", lambda layout, n: counts.append(n) or cut(layout, n))
    (bag,) = Padder(batcher.packed(ids, None), 7).batches([(ids[:1:-1], 0)], workers=0)
    assert counts == [7] and bag.graph_size is not None
    assert_agree(model(bag).prediction[:5], model(batcher.batch(ids[:1:-1], False)).prediction)


class MixedDevices(TorchDispatchMode):
    """Collects the operators that are given tensors of two devices. Meta tensors allow many."""

    def __init__(self):
        super().__init__()
        self.operators = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        tensors = filter(torch.is_tensor, tree_leaves((args, kwargs)))
        is_batch = operator is torch.ops.aten.copy_.default and args[0].dtype == torch.uint8
        if len({tensor.device for tensor in tensors if tensor.dim()}) > 1 and not is_batch:
            self.operators.add(str(operator))
        return operator(*args, **kwargs or {})


@pytest.mark.parametrize("choice", ON_A_DEVICE, ids="-".join)
def test_a_step_stays_on_its_device_and_never_reads_a_value(configure, choice):
    """Meta tensors hold no values, so reading one raises."""
    config = configure(*choice)
    config = config.model_copy(update={"engine": config.engine.model_copy(update={"memory_gb": 1})})
    with MixedDevices() as mixed:
        step(config, "meta", torch.float32)
    assert mixed.operators == set()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("choice", ON_A_DEVICE, ids="-".join)
def test_bfloat16_stays_close(configure, choice, device):
    exact = step(configure(*choice))["prediction"].float()
    with torch.autocast(device, torch.bfloat16):
        rough = step(configure(*choice), device, torch.float32)
    assert all(tensor.isfinite().all() for tensor in rough.values())
    assert (rough["prediction"].float().cpu() - exact).norm() < 0.08 * exact.norm()


@pytest.mark.gpu
@pytest.mark.parametrize("share", [True, False])
@pytest.mark.parametrize("choice", ON_A_DEVICE, ids="-".join)
def test_cuda_equals_the_cpu(configure, choice, share):
    on_gpu = step(configure(*choice), "cuda", share=share)
    assert_agree({name: tensor.cpu() for name, tensor in on_gpu.items()}, step(configure(*choice)))


BUILD_INDICES = ("sort", "searchsorted", "repeat_interleave", "nonzero", "unique", "cumsum", "item")


@pytest.mark.parametrize("choice", ON_A_DEVICE, ids="-".join)
def test_a_batch_is_data_and_a_pass_neither_adds_to_it_nor_builds_an_index(configure, choice):
    builder = ModelBuilder(configure(*choice))
    model = builder.model(GRAPHS.summary, 2).double()
    bag = builder.batcher(GRAPHS, GRAPHS.summary, model, FLOAT64).batch(np.arange(7), True)
    leaves = []
    trees.mapped(bag, leaves.append)
    assert all(isinstance(leaf, torch.Tensor | int) for leaf in leaves)
    before = deepcopy(trees.tensors(bag))
    with torch.profiler.profile() as profile:
        model(bag)
    built = [each.key for each in profile.key_averages() if each.key.endswith(BUILD_INDICES)]
    assert not built or choice[0] == "sort_pool"  # whose order depends on the weights
    assert_agree(trees.tensors(bag), before)
