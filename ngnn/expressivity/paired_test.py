"""The paired test of Wang and Zhang, "An Empirical Study of Realized GNN Expressiveness"."""

import math
import time
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ngnn import ragged
from ngnn.config.model_builder import ModelBuilder
from ngnn.data.graphs import Graphs
from ngnn.data.joining import relabelled
from ngnn.engine import norm_statistics
from ngnn.engine.fast_paths import FastPaths
from ngnn.engine.optimizers import Optimizer, build_optimizer
from ngnn.engine.preparation import check_model, prepare
from ngnn.engine.schedules import Schedule
from ngnn.errors import UserError
from ngnn.runtime.runtime import Runtime, derive_seed, seconds_of
from ngnn.settings.root import Config

RELABELLINGS, OUTPUTS = 32, 16
THRESHOLD = 72.34
"""BREC's threshold, 31 F(16, 16) at 5%. In theory it applies to 32 times the statistic, but BREC's
code omits that factor, and so do we."""
RIDGE = 1e-8
"""Added to the variances. An invariant model has none, so a pseudo-inverse would always give 0."""


@dataclass(frozen=True)
class Outcome:
    statistic: float
    control: float
    """The same statistic between relabellings of one graph."""
    epochs: int
    loss: float
    seconds: float

    @property
    def separated(self) -> bool:
        apart = abs(self.statistic - self.control) > 1e-6 + 1e-5 * abs(self.control)
        return self.statistic > THRESHOLD and apart

    @property
    def reliable(self) -> bool:
        return self.control < THRESHOLD


def statistic(outputs: Tensor) -> float:
    """Return T² = Δ̄ᵀ Σ⁻¹ Δ̄, where Δ is the difference between rows 2i and 2i + 1."""
    differences = outputs[::2].double() - outputs[1::2].double()
    variances, axes = torch.linalg.eigh(differences.T.cov())
    return float(((differences.mean(dim=0) @ axes) ** 2 / (variances.clamp(min=0) + RIDGE)).sum())


class PairRun:
    """Trains a new model to separate one pair of graphs, and tests whether it does.

    Its data are 32 relabellings of the pair, and then as a control 32 pairs of relabellings of one
    of the two graphs.
    """

    def __init__(self, config: Config, graphs: Graphs, pair: int, runtime: Runtime) -> None:
        self.config, self.runtime, self.start = config, runtime, time.perf_counter()
        self.seed = derive_seed(config.seed, pair)
        random = np.random.RandomState(self.seed)
        sides = [0, 1] * RELABELLINGS + [random.randint(2)] * 2 * RELABELLINGS
        own = relabelled(graphs.take(2 * pair + np.array(sides)), random)
        self.pairs, self.control = np.split(np.arange(len(own)), 2)
        torch.manual_seed(self.seed)
        builder = ModelBuilder(config)
        self.model, self.batcher = prepare(builder, OUTPUTS, own, graphs.summary, runtime.placement)
        self.batcher.name_of = lambda graph: "One of its graphs"
        self.batcher.prepare(None, originals=2)
        check_model(builder, self.model, FastPaths(self.batcher, config.engine), self.pairs[:2])

    def run(self) -> Outcome:
        epochs, loss = self._train()
        sample = norm_statistics.sample_of(self.batcher, self.pairs, self.config.train, self.seed)
        with norm_statistics.for_evaluation(self.model, sample, self.runtime):
            outputs = [self._evaluate(ids) for ids in (self.pairs, self.control)]
        if not (math.isfinite(loss) and torch.cat(outputs).isfinite().all()):
            raise UserError("The outputs are not finite. Lower train.lr, or use fewer gnn.layers.")
        seconds = round(time.perf_counter() - self.start, 2)
        return Outcome(statistic(outputs[0]), statistic(outputs[1]), epochs, loss, seconds)

    def longest_seconds(self) -> float:
        """Estimate the time to train for all epochs, from one timed step."""
        optimizer = build_optimizer(self.model, self.config.optimizer, self.config.train.lr)
        batches = self._batches(self.pairs)
        step = seconds_of(lambda: self._step(optimizer, batches[0], 1), self.runtime.device)
        return step * len(batches) * self.config.train.epochs

    def _train(self) -> tuple[int, float]:
        config = self.config
        optimizer = build_optimizer(self.model, config.optimizer, config.train.lr)
        batches = self._batches(self.pairs)
        schedule = Schedule(optimizer, config.schedule, config.train.epochs, False, len(batches))
        self.model.train()
        for epoch in range(1, config.train.epochs + 1):
            losses = []
            for ids in batches:
                losses.append(self._step(optimizer, ids, epoch) * len(ids))
                schedule.after_update()
            loss = sum(losses) / len(self.pairs)
            schedule.step(loss)
            if loss < config.brec.loss_limit or schedule.stopped:
                break
        return epoch, loss

    def _step(self, optimizer: Optimizer, ids: np.ndarray, epoch: int) -> float:
        def gradients() -> float:
            optimizer.zero_grad()
            y = self._outputs(ids, derive_seed(self.seed, epoch, ids[0]))
            loss = nn.functional.cosine_similarity(y[::2], y[1::2]).relu().mean()
            with self.runtime.products():
                loss.backward()
            return loss.item()

        loss = gradients()
        optimizer.update(gradients, loss)
        return loss

    @torch.no_grad()
    def _evaluate(self, graphs: np.ndarray) -> Tensor:
        self.model.eval()

        def outputs(vote: int) -> Tensor:
            batches = self._batches(graphs)
            return torch.cat(
                [self._outputs(ids, derive_seed(self.seed, 0, ids[0], vote)) for ids in batches]
            )

        return torch.stack([outputs(vote) for vote in range(self.batcher.votes)]).mean(dim=0).cpu()

    def _outputs(self, ids: np.ndarray, seed: int) -> Tensor:
        bag = self.batcher.batch(ids, self.model.training, seed)
        with self.runtime.autocast():
            return self.model(bag).prediction.to(self.runtime.dtype)

    def _batches(self, graphs: np.ndarray) -> list[np.ndarray]:
        return ragged.batched(graphs, self.config.train.batch_size)
