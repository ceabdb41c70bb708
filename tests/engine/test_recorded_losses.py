"""Checks that the recorded step gives chosen losses the weight that eager steps give them."""

import pytest

from tests.engine.test_recorded import HOST, train
from tests.engine.test_resident import assert_same_numbers
from tests.training import toy


def squared(outputs, labels):
    return (outputs.sigmoid() - labels).square().mean()


@pytest.mark.parametrize(
    "loss",
    [
        f"loss._target_={__name__}.squared",
        pytest.param("loss=focal", marks=pytest.mark.slow),
        pytest.param("loss._target_=torch.nn.BCEWithLogitsLoss", marks=pytest.mark.slow),
    ],
)
def test_a_padded_batch_has_the_loss_of_its_graphs(cuda, graphs, tmp_path, loss):
    changes = loss, "train.class_weights=balanced", "split.only=0", "precision=float64"
    recorded = train(graphs, tmp_path / "recorded", *changes)
    assert_same_numbers(recorded, toy.train(graphs, tmp_path / "host", *changes, *HOST), 1e-5)
