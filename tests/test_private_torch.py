"""What the package takes from torch beyond its documented interface."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import torch

from ngnn.data.pickles import unpickled

TESTED = {
    # Listed in torch's manual, and tested by ASAM's formula.
    *(f"torch._foreach_{name}" for name in ("abs", "add", "add_", "copy_", "mul", "mul_")),
    "torch.ops.mkldnn._linear_pointwise",
    "torch._utils._rebuild_tensor_v2",
    "torch.storage._load_from_bytes",
}
PRIVATE = re.compile(r"\btorch(?:\.ops\.(?!ngnn\b)\w+\.\w+|(?:\.\w+)*?(?:\.| import )_(?!_)[\w.]+)")


def test_every_private_name_in_the_source_has_a_test_here():
    package = Path(__file__).parents[1] / "ngnn"
    source = "".join(path.read_text(encoding="utf-8") for path in package.rglob("*.py"))
    assert set(PRIVATE.findall(source)) == TESTED


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")
@pytest.mark.parametrize("with_bias", [True, False])
@pytest.mark.parametrize("transposed", [True, False])
def test_the_product_of_onednn_is_a_linear_map_in_full_precision(with_bias, transposed):
    """The weights' gradient passes transposed views."""
    random = np.random.default_rng(0)
    x, weight = (random.standard_normal((rows, 96), np.float32) for rows in (512, 100))
    if transposed:
        x, weight = np.asfortranarray(x), np.asfortranarray(weight)
    bias = random.standard_normal(100, np.float32) if with_bias else None
    tensors = [None if array is None else torch.from_numpy(array) for array in (x, weight, bias)]
    product = torch.ops.mkldnn._linear_pointwise(*tensors, "none", [], "")
    assert product.dtype == torch.float32
    expected = x.astype(np.float64) @ weight.T + (bias if with_bias else 0)
    np.testing.assert_allclose(product.numpy(), expected, atol=1e-4)


def test_a_pickled_tensor_is_a_storage_with_an_offset_a_shape_and_strides(tmp_path):
    """The two functions that such a pickle names are replaced by ours, which read it alike."""
    view = torch.arange(40).reshape(5, 8)[1:4, 2::2].T
    path = tmp_path / "tensor.pickle"
    path.write_bytes(pickle.dumps(view))
    with unpickled(path) as stored:
        np.testing.assert_array_equal(stored.numpy(), view.numpy())
