"""The check of a user's layer on shared rows against single copies."""

import numpy as np
import pytest
import torch

from ngnn import bags, nn
from ngnn.engine.sharing_check import check_sharing
from ngnn.errors import UserError
from tests.helpers import assorted, batcher, flat

GRAPHS, POLICY = flat(assorted()), bags.Ego(2)


class Centred(nn.GIN):
    def forward(self, x, block):
        y = super().forward(x, block)
        return y - y.mean(dim=0)


class CentredOnceTrained(nn.GIN):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.gate = torch.nn.Parameter(torch.zeros(()))

    def forward(self, x, block):
        y = super().forward(x, block)
        return y - self.gate * y.mean(dim=0)


class InFloat32(nn.GIN):
    def forward(self, x, block):
        y = super().forward(x, block)
        return y @ torch.eye(y.shape[1], dtype=torch.float32)


class CentredInFloat32(InFloat32, Centred):
    pass


def check(conv, **stack):
    torch.manual_seed(0)
    model = nn.Nested(nn.Inputs(GRAPHS.summary), nn.BaseGNN(conv=conv, width=8, **stack), 2)
    check_sharing(model, batcher(model, GRAPHS, POLICY), np.arange(len(GRAPHS)))


@pytest.mark.parametrize("conv", [Centred, CentredOnceTrained, CentredInFloat32])
def test_a_layer_that_mixes_rows_is_named(conv):
    with pytest.raises(UserError, match=rf"^{conv.__name__} \(the module 'stack.convs.0'\)"):
        check(conv)


@pytest.mark.parametrize("dropout", [0, 0.5])
def test_a_layer_with_float32_tensors_of_its_own_passes(dropout):
    check(InFloat32, dropout=dropout)
