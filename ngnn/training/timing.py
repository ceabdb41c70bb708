"""How long training would take, from a step that is timed on a sample of the graphs."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from ngnn.config.blueprint import Blueprint
from ngnn.data.dataset import Dataset, Split
from ngnn.data.links.examples import LinkExamples
from ngnn.data.links.network import Network
from ngnn.settings.root import Config
from ngnn.settings.training import TrainSettings
from ngnn.training import norm_statistics
from ngnn.training.fast_paths import offer_kernels
from ngnn.training.objective import output_widths
from ngnn.training.optimizers import build_optimizer
from ngnn.training.runtime import Runtime, threads

FIRST_SAMPLE = 8
LONG_ENOUGH = 0.1
"""Seconds. Such a step is bound by its arithmetic, which grows with the graphs."""


@dataclass(frozen=True)
class Pace:
    """Seconds for a graph of the mean size, in batches of the recipe's size."""

    training: float
    evaluation: float

    def of_fold(self, split: Split, settings: TrainSettings) -> float:
        """If it runs all its epochs."""
        available = min(len(split.train), settings.limit or len(split.train))
        trained = (settings.batches_per_epoch or 0) * settings.batch_size or available
        held_out = len(np.union1d(split.valid, split.test))
        evaluated = min(held_out, 2 * (settings.eval_limit or held_out))
        if settings.norm_statistics == "reestimated":
            evaluated += min(available, norm_statistics.SAMPLE_SIZE)
        return settings.epochs * (trained * self.training + evaluated * self.evaluation)


def pace(config: Config, dataset: Dataset, runtime: Runtime) -> Pace:
    """Of a whole batch, or of fewer graphs where that is slow."""
    if isinstance(dataset, Network):
        dataset = LinkExamples.of(dataset, config.dataset, config.split, fold=0)
    offer_kernels(runtime.device)
    whole = min(config.train.batch_size, config.train.limit or np.inf, len(dataset.graphs))
    count = FIRST_SAMPLE
    while True:
        found = _pace_of(int(min(count, whole)), config, dataset, runtime)
        if count >= whole or count * found.training >= LONG_ENOUGH:
            return found
        count *= 4


def seconds_of(work: Callable[[], object], device: torch.device) -> float:
    """The second of two calls, since the first loads kernels. Other processes do not count."""
    on_gpu = device.type == "cuda"
    clock = time.perf_counter if on_gpu else time.process_time
    for _ in range(2):
        start = clock()
        work()
        if on_gpu:
            torch.cuda.synchronize(device)
    return clock() - start


def _pace_of(count: int, config: Config, dataset: Dataset, runtime: Runtime) -> Pace:
    every = dataset.graphs
    by_size = np.argsort(every.num_nodes, kind="stable")
    graphs = every.take(by_size[((np.arange(count) + 0.5) * len(every) / count).astype(int)])
    outputs = sum(output_widths(dataset.targets, config.train))
    blueprint, ids = Blueprint(config).fitted(every.summary, outputs), np.arange(count)
    model = runtime.place(blueprint.model(every.summary, outputs))
    optimizer = build_optimizer(model, config.optimizer, config.train.lr)

    def gradients() -> None:
        optimizer.zero_grad()
        with runtime.autocast():
            loss = model(batcher.batch(ids, training=True)).prediction.square().mean()
        loss.backward()

    with threads(1):  # a core is the unit, and workers can still be forked afterwards
        batcher = blueprint.batcher(graphs, every.summary, model, runtime.placement)
        batcher.prepare(None)
        training = seconds_of(lambda: optimizer.step(gradients), runtime.device)
        bag = batcher.batch(ids, training=False)
        with torch.no_grad(), runtime.autocast():
            evaluation = seconds_of(lambda: model.eval()(bag), runtime.device)
    mean_graphs = graphs.num_nodes.sum() / every.summary.mean_nodes
    return Pace(training / mean_graphs, evaluation * batcher.votes / mean_graphs)
