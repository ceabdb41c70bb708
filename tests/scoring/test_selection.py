import numpy as np

from ngnn.runs.records import FoldResult
from ngnn.scoring.selection import lowest, reselect_on_held_out_mean
from ngnn.settings.training import TrainSettings


def test_ties_go_either_way():
    cost = np.array([3, 1, 2, 1, 5])
    assert lowest(cost, TrainSettings()) == 2
    assert lowest(cost, TrainSettings(ties="latest")) == 4


def test_the_held_out_mean_picks_an_epoch_that_is_no_folds_best():
    runs = [
        FoldResult(
            fold=0, seed=0, best_epoch=3, valid=0, test=0, test_last=0, valid_score=c, test_score=c
        )
        for c in ([0.9, 0.8, 0.1], [0.1, 0.7, 0.9])
    ]
    chosen = reselect_on_held_out_mean(runs, TrainSettings(), "accuracy")
    assert [(run.best_epoch, run.test) for run in chosen] == [(2, 0.8), (2, 0.7)]
