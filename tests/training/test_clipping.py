import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from tests.training import toy


def test_every_step_takes_a_gradient_of_the_clipped_norm(tmp_path):
    norms = []

    def record(optimizer, *_):
        weights = optimizer.param_groups[0]["params"]
        norms.append(float(torch.cat([weight.grad.flatten() for weight in weights]).norm()))

    graphs = toy.write_graphs(tmp_path / "graphs.g6")
    with register_optimizer_step_post_hook(record):
        toy.train(graphs, tmp_path / "run", "train.clip=0.01", "train.epochs=1", "split.only=0")
    assert norms == pytest.approx([0.01] * 3, rel=1e-3)
