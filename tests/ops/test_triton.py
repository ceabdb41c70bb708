"""The GPU's kernels against the plain forms: on a GPU if there is one, or else interpreted."""

from copy import deepcopy

import numpy as np
import pytest
import torch

from ngnn import bags, nn
from ngnn.batch.feeding import Padder
from ngnn.batch.writer import Placement
from ngnn.ops import forms
from ngnn.ops.sparse import Grouping
from tests.helpers import assorted, batcher, flat, make, trace
from tests.ops import cases

pytest.importorskip("triton")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
pytestmark = [pytest.mark.gpu] * (DEVICE == "cuda")


@pytest.fixture
def use(monkeypatch):
    from ngnn.ops import triton

    return lambda form: monkeypatch.setattr(forms, "KERNELS", {DEVICE: triton} if form else {})


@pytest.mark.parametrize("case", cases.CASES, ids=lambda case: case.__name__)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-7), (torch.float32, 1e-3)])
def test_an_operator_and_its_gradients(use, case, dtype, tolerance):
    use(None)
    expected = cases.run(case, dtype)
    use("triton")
    found = cases.run(case, dtype, DEVICE)
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance)
    if DEVICE == "cuda":
        assert all(map(torch.equal, found, cases.run(case, dtype, DEVICE)))


def test_a_sum_over_many_rows_takes_more_programs(use):
    def case(leaf, place):
        return cases.BatchNorm(33).to(DEVICE).double()(leaf(1100, 33))

    use(None)
    expected = cases.run(case, device=DEVICE)
    use("triton")
    torch.testing.assert_close(cases.run(case, device=DEVICE), expected)


def test_a_hub_may_be_indexed_by_a_column_of_a_matrix(use):
    use("triton")
    codes = torch.tensor([[0, 1, 0]] * 1100, dtype=torch.int32, device=DEVICE)
    table = torch.zeros(2, 3, device=DEVICE, requires_grad=True)
    Grouping.lookup(codes[:, 1], 2).spread(table).sum().backward()
    assert table.grad.tolist() == [[0] * 3, [1100] * 3]


@pytest.mark.parametrize(
    ("scheme", "conv", "padded"),
    [
        (nn.Nested, nn.GAT, True),
        (nn.DSS, nn.GINE, False),
        (nn.SUN, nn.GINE, True),
        (nn.SortPool, nn.EdgeConditioned, True),
    ],
)
def test_a_training_step_on_a_real_batch(use, scheme, conv, padded):
    graphs, policy, ids = flat(assorted()), bags.EgoPlus(2), np.arange(7)
    model = make(scheme, graphs, policy, {"conv": conv, "layers": 1, "width": 3}, head=["linear"])
    use(None)
    plain = deepcopy(model)
    expected = trace(plain, plain(batcher(plain, graphs, policy).batch(ids, True)).prediction)
    use("triton")
    batches = batcher(model, graphs, policy, place=Placement(torch.device(DEVICE), torch.float64))
    bag = next(Padder(batches, 7).batches([(ids, 0)], 0)) if padded else batches.batch(ids, True)
    found = trace(model, model.to(DEVICE)(bag).prediction[:7])
    torch.testing.assert_close(found, expected, rtol=1e-6, atol=1e-6, check_device=False)
