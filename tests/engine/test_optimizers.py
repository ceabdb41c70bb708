from copy import deepcopy
from functools import partial

import pytest
import torch
from torch import nn
from torch.func import functional_call, grad

from ngnn.engine.optimizers import build_optimizer
from ngnn.settings.training import OptimizerSettings


def step(optimizer, loss):
    def closure():
        optimizer.zero_grad()
        value = loss()
        value.backward()
        return value

    if isinstance(optimizer, torch.optim.Optimizer):
        return optimizer.step(closure)
    value = closure()
    optimizer.update(closure)
    return value


def test_asam_follows_its_formula():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)).double()
    x = torch.randn(5, 3).double()
    w = {name: p.detach().clone() for name, p in model.named_parameters()}
    gradient = grad(lambda at: functional_call(model, at, x).square().mean())
    g = gradient(w)
    tau = {name: w[name].abs() + 0.01 if "weight" in name else 1 for name in w}
    norm = torch.cat([(tau[name] * g[name]).flatten() for name in w]).norm()
    uphill = gradient({name: w[name] + 0.5 * tau[name] ** 2 * g[name] / norm for name in w})
    before = model(x).square().mean()

    optimizer = build_optimizer(model, OptimizerSettings(name="asam"), lr=0.1)
    assert step(optimizer, lambda: model(x).square().mean()) == before
    for name, parameter in model.named_parameters():
        torch.testing.assert_close(parameter, w[name] - 0.1 * uphill[name])


@pytest.mark.parametrize("name", ["adam", "adamw", "sgd", "asam"])
def test_a_parameter_may_join_in_at_a_later_step(name):
    model = nn.ParameterList([torch.ones(2), torch.ones(2)])
    optimizer = build_optimizer(model, OptimizerSettings(name=name), lr=0.1)
    step(optimizer, lambda: model[0].sum())
    assert (model[1] == 1).all()
    step(optimizer, lambda: model[0].sum() + model[1].sum())
    torch.testing.assert_close(model[1].detach(), torch.full((2,), 0.9))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("settings", "torchs"),
    [
        ({"name": "adam"}, partial(torch.optim.Adam, fused=True)),
        ({"name": "adamw"}, partial(torch.optim.AdamW, fused=True)),
        ({"name": "sgd"}, partial(torch.optim.SGD, momentum=0.9, foreach=True)),
        ({"name": "sgd", "momentum": 0}, partial(torch.optim.SGD, foreach=True)),
    ],
)
def test_the_digits_are_torchs_from_the_start_and_from_its_state(settings, torchs, dtype):
    torch.manual_seed(0)
    settings = OptimizerSettings(weight_decay=0.1, **settings)
    expected = nn.ParameterList([torch.randn(size, dtype=dtype) for size in (3, 40, 5)])
    model = deepcopy(expected)
    theirs = torchs(expected.parameters(), lr=0.1, weight_decay=0.1)
    ours = build_optimizer(model, settings, lr=0.1)
    for number, used in enumerate([[1], [1, 2], [1], [0, 1, 2], [0, 2], [1, 2]]):
        if number in (2, 4):
            state = deepcopy((theirs if number == 2 else ours.inner).state_dict())
            ours = build_optimizer(model, settings, lr=7.0)
            ours.load_state_dict(state)
        for optimizer, weights in ((theirs, expected), (ours, model)):
            step(optimizer, lambda at=weights, used=used: sum(at[i].sin().sum() for i in used))
        assert all(map(torch.equal, model, expected))
