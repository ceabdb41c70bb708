import pytest
import torch

from ngnn.training.trainer import Trainer
from tests.training import toy


def test_every_step_takes_a_gradient_of_the_clipped_norm(tmp_path, monkeypatch):
    norms, gradients = [], Trainer.step

    def recorded(self, *arguments):
        loss = gradients(self, *arguments)
        norms.append(float(torch.cat([w.grad.flatten() for w in self.model.parameters()]).norm()))
        return loss

    monkeypatch.setattr(Trainer, "step", recorded)
    graphs = toy.write_graphs(tmp_path / "graphs.g6")
    toy.train(graphs, tmp_path / "run", "train.clip=0.01", "train.epochs=1", "split.only=0")
    assert norms == pytest.approx([0.01] * 3, rel=1e-3)
