"""Our batch norm is one of torch's, so torch's own tools work on it."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim.swa_utils import update_bn

from ngnn.bags import Ego
from ngnn.errors import UserError
from ngnn.nn import Nested, Steps
from ngnn.ops import forms
from tests.helpers import assert_agree, assorted, batcher, flat, make


class Weighted(nn.Module):
    def __init__(self, steps):
        super().__init__()
        self.steps = steps

    def forward(self, batch):
        return self.steps(batch["x"], batch["size"])


def twins():
    torch.manual_seed(0)
    ours = Steps(["norm", "linear", "norm", "relu"], 3).double()
    theirs = nn.Sequential(nn.BatchNorm1d(3), ours.steps[1], nn.BatchNorm1d(3), nn.ReLU()).double()
    batches = [
        {"x": torch.randn(rows, 3).double() + rows, "size": torch.randint(1, 4, (rows,))}
        for rows in (4, 9, 6)
    ]
    return ours, theirs, batches, [b["x"].repeat_interleave(b["size"], 0) for b in batches]


def statistics(model):
    return [value for name, value in model.named_buffers() if "running" in name]


@pytest.mark.parametrize("kernels", [True, False])
def test_update_bn_gives_torchs_statistics_of_the_repeated_rows(kernels, monkeypatch):
    if not kernels:
        monkeypatch.delitem(forms.KERNELS, "cpu")
    ours, theirs, batches, repeated = twins()
    lone = {"x": torch.ones(1, 3).double(), "size": None}  # it has no variance, so it is skipped
    for kept in (3, 2):
        update_bn([lone, *batches[:kept]], Weighted(ours))
        update_bn(repeated[:kept], theirs)
        assert_agree(statistics(ours), statistics(theirs))


@pytest.mark.parametrize(
    "change", [{"momentum": 0.5}, {"eps": 0.1}, {"track_running_stats": False}]
)
def test_torchs_attributes_are_honoured(change):
    ours, theirs, batches, repeated = twins()
    for norm in (*ours.steps[::2], *theirs[::2]):
        vars(norm).update(change)
    for training, batch, rows in zip((True, True, False), batches, repeated, strict=True):
        y = Weighted(ours).train(training)(batch)
        assert_agree(y.repeat_interleave(batch["size"], 0), theirs.train(training)(rows))
    assert_agree(statistics(ours), statistics(theirs))


def test_the_pieces_of_a_batch_count_as_one_batch():
    graphs = flat(assorted()[3:])
    model = make(Nested, graphs, Ego(1))
    batches = batcher(model, graphs, Ego(1), piece_size=20)
    pieces = batches.batch(np.arange(4), training=True)
    assert len(pieces.pieces) > 1
    norm = model.stack.afters[0].steps[0]
    model.train()(pieces)
    mean = norm.running_mean / norm.momentum
    update_bn([pieces, pieces], model)
    assert norm.num_batches_tracked == 2
    assert_agree(norm.running_mean, mean)


def test_a_conversion_that_would_lose_the_relu_is_refused():
    converted = nn.SyncBatchNorm.convert_sync_batchnorm(Steps(["norm", "relu"], 3))
    with pytest.raises(UserError, match="SyncBatchNorm"):
        converted(torch.randn(4, 3))
