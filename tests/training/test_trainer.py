import numpy as np
import pytest

from ngnn.settings.training import TrainSettings
from ngnn.training.trainer import draw_batches
from tests.training import toy


def draw(count, **settings):
    settings = TrainSettings(batch_size=4, **settings)
    return draw_batches(np.arange(100, 100 + count), settings, np.random.default_rng(0))


def test_an_epoch_visits_every_graph_once_in_a_shuffled_order():
    order = np.concatenate(draw(9)).tolist()
    assert order != sorted(order) == list(range(100, 109))


@pytest.mark.parametrize(("count", "sizes"), [(9, [4, 4]), (10, [4, 4, 2]), (1, [1])])
def test_a_last_batch_of_one_graph_can_be_skipped_unless_it_is_the_only_one(count, sizes):
    assert list(map(len, draw(count, skip_single_graph_batch=True))) == sizes


def test_an_epoch_can_be_a_fixed_number_of_batches_drawn_with_replacement():
    batches = draw(3, batches_per_epoch=50)
    assert np.shape(batches) == (50, 4)
    assert set(np.ravel(batches)) == {100, 101, 102}


def test_releasing_memory_changes_no_number(tmp_path):
    graphs, short = toy.write_graphs(tmp_path / "graphs.g6"), ("train.epochs=2", "split.only=0")
    released = toy.train(graphs, tmp_path / "released", *short, "engine.release_mb=1")
    kept = toy.train(graphs, tmp_path / "kept", *short)
    assert (released.run_id, toy.numbers(released)) == (kept.run_id, toy.numbers(kept))
