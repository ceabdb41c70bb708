"""The operators are registered as `torch.library` asks."""

import pytest
import torch

from ngnn.ops import forms, operators
from tests.ops import cases

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "case",
    [
        cases.gine,
        cases.folded_spreads,
        cases.attention,
        cases.pooling,
        cases.weighted_norm,
        cases.matrix_products,
    ],
    ids=lambda case: case.__name__,
)
def test_opcheck(case, device, monkeypatch):
    if device == "cuda":
        monkeypatch.setitem(forms.KERNELS, "cuda", pytest.importorskip("ngnn.ops.triton"))
    calls = []

    def noting(name, function):
        return lambda *arguments: calls.append((name, arguments)) or function(*arguments)

    for name in ("gather", "gather_max", "softmax", "batch_norm", "pair_product"):
        monkeypatch.setattr(operators, name, noting(name, getattr(operators, name)))
    cases.run(case, device=device)
    for name, arguments in calls:
        fresh = [
            x.detach().requires_grad_(x.requires_grad) if torch.is_tensor(x) else x
            for x in arguments
        ]
        assert set(
            torch.library.opcheck(getattr(torch.ops.ngnn, name).default, fresh).values()
        ) == {"SUCCESS"}
