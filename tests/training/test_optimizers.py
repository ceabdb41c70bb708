import pytest
import torch
from torch import nn
from torch.func import functional_call, grad

from ngnn.settings.training import OptimizerSettings
from ngnn.training.optimizers import build_optimizer


def step(optimizer, loss):
    def closure():
        optimizer.zero_grad()
        value = loss()
        value.backward()
        return value

    return optimizer.step(closure)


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
