"""Estimates how long training takes, by timing a step on a sample of the graphs."""

from dataclasses import dataclass

import numpy as np
import torch

from ngnn.config.model_builder import ModelBuilder
from ngnn.data import splits
from ngnn.data.dataset import Dataset, Split
from ngnn.data.graphs import Graphs
from ngnn.data.links.examples import LinkExamples
from ngnn.data.links.network import Network
from ngnn.engine import norm_statistics
from ngnn.engine.evaluation import eval_batch_size
from ngnn.engine.objective import count_outputs
from ngnn.engine.optimizers import build_optimizer
from ngnn.engine.preparation import prepare
from ngnn.runtime.runtime import Runtime, seconds_of, threads
from ngnn.scoring.held_out import training_ids
from ngnn.settings.root import Config
from ngnn.settings.training import TrainSettings
from ngnn.training.trainer import draw_batches

FIRST_SAMPLE = 8
LONG_ENOUGH = 0.1
"""Seconds. A step this long is dominated by arithmetic, so its time scales with the batch size."""


@dataclass(frozen=True)
class Pace:
    """The seconds per example (a node, or a graph of mean size) at the configured batch size."""

    training: float
    evaluation: float

    def of_fold(self, split: Split, settings: TrainSettings) -> float:
        """Return the seconds that a fold takes if it runs all its epochs."""
        available = min(len(split.train), settings.limit or len(split.train))
        trained = (settings.batches_per_epoch or 0) * settings.batch_size or available
        held_out = len(np.union1d(split.valid, split.test))
        evaluated = min(held_out, 2 * (settings.eval_limit or held_out))
        if settings.norm_statistics == "reestimated":
            evaluated += min(available, norm_statistics.SAMPLE_SIZE)
        return settings.epochs * (trained * self.training + evaluated * self.evaluation)


def pace(config: Config, dataset: Dataset, runtime: Runtime) -> Pace:
    """Time training and evaluation on one batch, or on fewer graphs if a whole batch is slow."""
    fold, split = next(iter(splits.folds(dataset, config.split).items()))
    if isinstance(dataset, Network):
        dataset = LinkExamples.of(dataset, config.dataset, config.split, fold)
    with threads(1):  # estimates are per core, and one thread keeps forking safe
        if dataset.level == "node":
            return _time_nodes(config, dataset, split, runtime)
        whole = min(config.train.batch_size, config.train.limit or np.inf, len(split.train))
        count = FIRST_SAMPLE
        while True:
            found = _time_graphs(int(min(count, whole)), config, dataset, runtime)
            if count >= whole or count * found.training >= LONG_ENOUGH:
                return found
            count *= 4


def _time_graphs(count: int, config: Config, dataset: Dataset, runtime: Runtime) -> Pace:
    """Time `count` graphs that are spread evenly over the data set's graph sizes."""
    every, ids = dataset.graphs, np.arange(count)
    by_size = np.argsort(every.num_nodes, kind="stable")
    graphs = every.take(by_size[((ids + 0.5) * len(every) / count).astype(int)])
    timer = _Timer(config, dataset, graphs, runtime)
    mean_graphs = graphs.num_nodes.sum() / every.summary.mean_nodes
    return Pace(timer.step(ids) / mean_graphs, timer.evaluation(ids) / mean_graphs)


def _time_nodes(config: Config, dataset: Dataset, split: Split, runtime: Runtime) -> Pace:
    """Time full-size batches, since a few nodes may cost as much as their whole graph."""
    timer, train = _Timer(config, dataset, dataset.graphs, runtime), config.train
    ids = training_ids(dataset, split, train)
    trained = draw_batches(ids, train, np.random.default_rng(0), timer.batcher.item_of)[0]
    size = timer.batcher.examples_in(eval_batch_size(train))
    held_out = np.union1d(split.valid, split.test)[:size]
    return Pace(timer.step(trained) / len(trained), timer.evaluation(held_out) / len(held_out))


class _Timer:
    """Times a new model for the data set, on batches drawn from `graphs`."""

    def __init__(self, config: Config, dataset: Dataset, graphs: Graphs, runtime: Runtime) -> None:
        summary, outputs = dataset.graphs.summary, count_outputs(dataset.targets, config.train)
        builder, self.runtime = ModelBuilder(config).fitted(summary, outputs), runtime
        self.model, self.batcher = prepare(builder, outputs, graphs, summary, runtime.placement)
        self.optimizer = build_optimizer(self.model, config.optimizer, config.train.lr)
        self.batcher.prepare(None)

    def step(self, ids: np.ndarray) -> float:
        def gradients() -> torch.Tensor:
            self.optimizer.zero_grad()
            with self.runtime.autocast():
                output = self.model.train()(self.batcher.batch(ids, training=True))
            with self.runtime.products():
                (loss := output.prediction.square().mean()).backward()
            return loss.detach()

        def whole_step() -> None:
            self.optimizer.update(gradients, gradients())

        return seconds_of(whole_step, self.runtime.device)

    def evaluation(self, ids: np.ndarray) -> float:
        bag, model = self.batcher.batch(ids, training=False), self.model.eval()
        with torch.no_grad(), self.runtime.autocast():
            return self.batcher.votes * seconds_of(lambda: model(bag), self.runtime.device)
