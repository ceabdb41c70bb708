from types import SimpleNamespace

import numpy as np

from ngnn.data.dataset import Split
from ngnn.training.evaluation import HeldOut


def test_a_limited_evaluation_keeps_to_its_parts_and_keeps_a_rare_class():
    y = np.zeros((300, 1))
    y[[150, 250]] = 1
    split = Split(*np.split(np.arange(300), 3))
    held_out = HeldOut(SimpleNamespace(y=y, metric="rocauc"), split, objective=None, limit=4)
    for rows, part in ((held_out.valid, split.valid), (held_out.test, split.test)):
        assert set(held_out.ids[rows]) < set(part)
        assert sorted(held_out.y[rows, 0]) == [0, 0, 0, 1]
