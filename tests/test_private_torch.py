"""What the package takes from torch beyond its documented interface."""

import pickle
import re
from pathlib import Path

import numpy as np
import torch

from ngnn.data.benchmarks.pickles import unpickled

TESTED = {
    # Listed in torch's manual, and tested by ASAM's formula.
    *(f"torch._foreach_{name}" for name in ("abs", "add", "add_", "copy_", "mul", "mul_")),
    "torch._foreach_sub",  # the weights' average, tested against torch's `AveragedModel`
    "torch._foreach_zero_",  # accumulation, tested against one large batch
    "torch.ops.aten.threshold_backward",  # ReLU's gradient, tested with the GPU's linear maps
    "torch._utils._rebuild_tensor_v2",
    "torch.storage._load_from_bytes",
}
PRIVATE = re.compile(r"\btorch(?:\.ops\.(?!ngnn\b)\w+\.\w+|(?:\.\w+)*?(?:\.| import )_(?!_)[\w.]+)")


def test_every_private_name_in_the_source_has_a_test_here():
    package = Path(__file__).parents[1] / "ngnn"
    source = "".join(path.read_text(encoding="utf-8") for path in package.rglob("*.py"))
    assert set(PRIVATE.findall(source)) == TESTED


def test_a_pickled_tensor_is_a_storage_with_an_offset_a_shape_and_strides(tmp_path):
    """The two functions that such a pickle names are replaced by ours, which read it alike."""
    view = torch.arange(40).reshape(5, 8)[1:4, 2::2].T
    path = tmp_path / "tensor.pickle"
    path.write_bytes(pickle.dumps(view))
    with unpickled(path) as stored:
        np.testing.assert_array_equal(stored.numpy(), view.numpy())
