"""Checks that the recorded step holds frozen parts fixed, as eager steps do."""

import pytest

from tests.engine.test_recorded import HOST, train
from tests.engine.test_resident import assert_same_numbers
from tests.training import toy
from tests.training.test_warm_start import changed, weights


@pytest.mark.slow
@pytest.mark.parametrize("part", ["body", "convs.1"])
def test_a_recorded_step_fine_tunes_as_an_eager_one(cuda, graphs, tmp_path, part):
    changes = ["split.only=0", "precision=float64", "optimizer.weight_decay=0.1"]
    toy.train(graphs, source := tmp_path / "source", *changes, *HOST)
    changes += [f"train.init={source}", f"train.freeze=[{part}]"]
    recorded = train(graphs, tmp_path / "recorded", *changes)
    assert_same_numbers(recorded, toy.train(graphs, tmp_path / "host", *changes, *HOST), 1e-5)
    frozen = {k: v for k, v in weights(source).items() if part.replace("body", "stack") in k}
    assert frozen and not changed(frozen, weights(tmp_path / "recorded"))
