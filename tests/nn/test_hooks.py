"""Layers are fused for speed, but a hook on any of them must see the call that it expects."""

import numpy as np
import pytest
import torch

from ngnn import bags, nn
from tests.helpers import assert_agree, assorted, batcher, flat, make

GRAPHS, POLICY = flat(assorted()), bags.EgoPlus(1)
NARROWING = {"first_width": 12}


def called(model):
    """The modules that a forward pass has a use for."""
    containers = torch.nn.ModuleList, nn.Scheme
    return {name: each for name, each in model.named_modules() if not isinstance(each, containers)}


@pytest.mark.parametrize("scheme", [nn.Nested, nn.DSS, nn.SUN])
def test_each_hook_fires_with_its_own_modules_output(scheme):
    model = make(scheme, GRAPHS, POLICY, NARROWING if scheme is nn.Nested else {"layers": 2})
    bag = batcher(model, GRAPHS, POLICY).batch(np.arange(7), training=True)
    expected, unfused = model(bag).prediction, {}

    def note(found, name):
        def hook(module, inputs, output):
            found[name] = output[-1].x.clone() if isinstance(output, list) else output.clone()

        return hook

    every = [
        each.register_forward_hook(note(unfused, name)) for name, each in called(model).items()
    ]
    model(bag)
    for hook in every:
        hook.remove()
    for name, module in called(model).items():
        alone = {}
        with module.register_forward_hook(note(alone, name)):
            assert_agree(model(bag).prediction, expected)
        if "c3.mlp.steps" not in name:  # only the roots' rows reach its last steps
            assert_agree(alone[name], unfused[name])
        assert name in alone


def test_a_global_hook_fires_too():
    model, seen = make(nn.Nested, GRAPHS, POLICY, NARROWING), set()
    bag = batcher(model, GRAPHS, POLICY).batch(np.arange(7), training=True)
    with torch.nn.modules.module.register_module_forward_hook(lambda each, *_: seen.add(each)):
        model(bag)
    assert seen >= set(called(model).values())
