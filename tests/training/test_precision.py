"""`precision=tf32` is on while a model computes, and changes nothing on a CPU."""

import pytest
import torch
from torch_geometric.data import Data

import ngnn
from ngnn.nn import Steps
from ngnn.ops import forms
from tests.training import toy

BRIEFLY = "train.epochs=1", "split.only=0", "gnn.layers=1", "device=cpu"


@pytest.fixture
def allowed(monkeypatch):
    """Notes whether TF32 is allowed in each forward and backward pass through a network."""
    seen, forward = {"forward": [], "backward": []}, Steps.forward

    def watched(self, *arguments):
        seen["forward"].append(forms.allows_tf32())
        if (y := forward(self, *arguments)).requires_grad:
            y.register_hook(lambda grad: seen["backward"].append(forms.allows_tf32()))
        return y

    monkeypatch.setattr(Steps, "forward", watched)
    return seen


def test_a_run_trains_and_predicts_with_tf32_and_leaves_torch_as_it_was(tmp_path, allowed):
    toy.write_graphs(data := tmp_path / "graphs.g6")
    plain = toy.train(data, tmp_path / "plain", *BRIEFLY)
    assert not any(allowed["forward"] + allowed["backward"])
    rounded = toy.train(data, tmp_path / "tf32", *BRIEFLY, "precision=tf32")
    assert allowed["forward"][-1] and allowed["backward"][-1]
    assert rounded.run_id != plain.run_id
    assert toy.numbers(rounded) == toy.numbers(plain)
    assert not rounded.environment["tf32"]  # a CPU has none

    allowed["forward"].clear()
    edges = torch.tensor([[0, 1], [1, 0]])
    ngnn.load(tmp_path / "tf32", device="cpu").predict([Data(edge_index=edges, num_nodes=2)])
    assert allowed["forward"][-1]
    assert not torch.backends.cuda.matmul.allow_tf32


@pytest.mark.parametrize("before", ["highest", "high", "medium"])
@pytest.mark.parametrize("wanted", [True, False])
def test_the_callers_choice_comes_back_after_an_error(before, wanted):
    torch.set_float32_matmul_precision(before)
    try:
        with pytest.raises(KeyError), forms.tf32_products(wanted):
            assert torch.backends.cuda.matmul.allow_tf32 == wanted
            raise KeyError
        assert torch.get_float32_matmul_precision() == before
    finally:
        torch.set_float32_matmul_precision("highest")


def test_our_products_follow_torchs_where_the_gpu_has_tf32(monkeypatch):
    products, device = pytest.importorskip("ngnn.ops.triton.products"), torch.device("cpu")
    assert products.precision(device) == "tf32x3"
    with forms.tf32_products(True):
        assert products.precision(device) == "tf32"
        monkeypatch.setattr(products, "capability", lambda device: 75)
        assert products.precision(device) == "ieee"
