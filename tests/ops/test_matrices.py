"""The products of matrices of many sizes, against `einsum`."""

import pytest
import torch

from ngnn.ops import forms
from tests.helpers import assert_agree
from tests.ops import cases

SIZES = [4, 1, 7, 2, 6, 3]


@pytest.mark.parametrize("form", ["tuned", "plain"])
@pytest.mark.parametrize("width", [1, 37])
def test_a_product_and_its_gradients(form, width, monkeypatch):
    if form == "plain":
        monkeypatch.setattr(forms, "KERNELS", {})
    lengths = [n * n for n in SIZES] + [5]
    shape = sum(lengths), width

    def found(leaf, place):
        return cases.matrices(SIZES, padding=5).multiply(leaf(*shape), leaf(*shape))

    def expected(leaf, place):
        parts = zip(SIZES, leaf(*shape).split(lengths), leaf(*shape).split(lengths), strict=False)
        products = [
            torch.einsum("uwc,wvc->uvc", left.view(n, n, -1), right.view(n, n, -1)).flatten(0, 1)
            for n, left, right in parts
        ]
        return torch.cat([*products, torch.zeros(5, width)])

    assert_agree(cases.run(found), cases.run(expected))


def test_factors_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match="two matrices of 4 rows"):
        cases.matrices([2], padding=0).multiply(torch.ones(4, 3), torch.ones(4, 2))
