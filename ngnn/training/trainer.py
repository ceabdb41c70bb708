"""Training one model on one fold."""

import logging
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ngnn import ragged
from ngnn.batch.pieces import Pieces
from ngnn.data.dataset import Dataset, Split
from ngnn.engine import norm_statistics
from ngnn.engine.evaluation import Batches
from ngnn.engine.fast_paths import FastPaths, Step
from ngnn.engine.objective import Objective
from ngnn.engine.optimizers import build_optimizer
from ngnn.errors import UserError
from ngnn.ops import Bag
from ngnn.ops.cpu.process import release_freed_memory
from ngnn.runs.records import Run, Scores, is_error
from ngnn.runtime.runtime import Runtime, derive_seed
from ngnn.settings.root import Config
from ngnn.settings.training import TrainSettings
from ngnn.training import selection
from ngnn.training.schedules import Schedule
from ngnn.training.scoring import HeldOut, training_ids

log = logging.getLogger(__name__)


def epoch_order(seed: int, fold: int, epoch: int) -> np.random.Generator:
    return np.random.default_rng(derive_seed(seed, fold, epoch))


def draw_batches(
    ids: np.ndarray,
    settings: TrainSettings,
    rng: np.random.Generator,
    item_of: np.ndarray | None = None,
) -> list[np.ndarray]:
    """The examples of each step of one epoch. Those of one item stay together."""
    if item_of is not None:
        ids = np.sort(ids)
        ptr = ragged.pointers(np.unique_counts(item_of[ids]).counts)
        drawn = draw_batches(np.arange(len(ptr) - 1), settings, rng)
        return [ids[ragged.gather(ptr, items)[1]] for items in drawn]
    size = settings.batch_size
    if settings.batches_per_epoch:
        return list(rng.choice(ids, (settings.batches_per_epoch, size)))
    batches = ragged.batched(rng.permutation(ids), size)
    if settings.skip_single_graph_batch and len(batches[-1]) == 1 and len(batches) > 1:
        batches.pop()
    return batches


class Trainer:
    """All randomness comes from the seed, the fold and the epoch, so `state_dict` holds none."""

    def __init__(
        self,
        config: Config,
        dataset: Dataset,
        split: Split,
        fold: int,
        model: nn.Module,
        fast: FastPaths,
        runtime: Runtime,
    ) -> None:
        self.settings, self.seed, self.fold = config.train, config.seed, fold
        self.dataset, self.model, self.fast, self.runtime = dataset, model, fast, runtime
        self.batcher = fast.batcher
        self.train_ids = training_ids(dataset, split, self.settings)
        y, bounds = dataset.y[self.train_ids], dataset.bounds_of(self.train_ids)
        self.objective = Objective.fit(dataset.targets, self.settings, y, bounds)
        self.labels_known = (~np.isnan(dataset.y)).sum(axis=1)
        self.held_out = HeldOut(dataset, split, self.objective)
        self.batches = Batches(self.batcher, self.held_out.ids, self.settings, self.seed, runtime)
        self.rule, self.monitor = self._usable_curves(split, config)

        self.replica = runtime.processes.replicate(model)
        self.step = Step(fast, self.replica, self.objective, runtime.autocast)
        self.optimizer = build_optimizer(model, config.optimizer, self.settings.lr)
        rising = self.monitor == "valid_score" and not is_error(dataset.metric)
        self.schedule = Schedule(self.optimizer, config.schedule, self.settings.epochs, rising)
        self.releases_memory = bool(config.engine.release_mb)
        self.curves = selection.Curves()
        self.latest: dict[str, Any] = {}
        self.selected: dict[str, Any] = {}
        """Checkpoints of the model as it was last evaluated, and at the reported epoch."""
        self.scores_by_epoch: list[Scores] = []

    @property
    def epoch(self) -> int:
        """The number of finished epochs."""
        return len(self.curves)

    @property
    def finished(self) -> bool:
        return self.epoch >= self.settings.epochs or self.schedule.stopped

    @property
    def graphs_per_epoch(self) -> int:
        return sum(map(len, self._draw(np.random.default_rng(0))))

    def run_epoch(self, advance: Callable[[float], object]) -> None:
        """Train, evaluate and select. Each step calls `advance` with its share of the epoch."""
        start = time.perf_counter()
        train_loss = self._training_pass(advance)
        seconds = time.perf_counter() - start
        self._require_finite(train_loss, "the training loss")
        with norm_statistics.for_evaluation(
            self.model, self.batcher, self.train_ids, self.settings, self.seed, self.runtime
        ):
            self.runtime.processes.adopt_leaders_statistics(self.model)
            outputs = self.batches.run(self.model)
            weights = {name: tensor.clone() for name, tensor in self.model.state_dict().items()}
        self._require_finite(outputs, "a prediction for a held-out graph")
        scores = self.held_out.score(outputs)
        self.curves.append(train_loss=train_loss, epoch_seconds=seconds, **scores._asdict())
        self.schedule.step(getattr(self.curves, self.monitor)[-1])
        self.latest = {"epoch": self.epoch, "model": weights, "scale": asdict(self.objective.scale)}
        if self._best_epoch() == self.epoch:
            self.selected = self.latest
        if self.settings.select == "held_out_mean":
            self.scores_by_epoch.append(self.held_out.all_scores(outputs))

    def selected_outputs(self) -> np.ndarray:
        """For the held-out graphs. Leaves the selected weights in the model."""
        self.model.load_state_dict(self.selected["model"])
        return self.batches.run(self.model)

    def result(self, selected_outputs: np.ndarray) -> Run:
        best = self._best_epoch()
        return Run(
            fold=self.fold,
            seed=self.seed,
            best_epoch=best,
            valid=self.curves.valid_score[best - 1],
            test=self.curves.test_score[best - 1],
            test_last=self.curves.test_score[-1],
            criterion=self._costs(self.rule)[best - 1] if self.rule else None,
            scores=self.held_out.all_scores(selected_outputs),
            scores_by_epoch=self.scores_by_epoch,
            **vars(self.curves),
        )

    def state_dict(self) -> dict[str, Any]:
        return {
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "schedule": self.schedule.state_dict(),
            "curves": vars(self.curves),
            "selected": self.selected,
            "scores_by_epoch": [scores.model_dump() for scores in self.scores_by_epoch],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.schedule.load_state_dict(state["schedule"])
        self.curves = selection.Curves(**state["curves"])
        self.selected = state["selected"]
        self.scores_by_epoch = list(map(Scores.model_validate, state.get("scores_by_epoch", [])))

    def _draw(self, rng: np.random.Generator) -> list[np.ndarray]:
        return draw_batches(self.train_ids, self.settings, rng, self.batcher.item_of)

    def _training_pass(self, advance: Callable[[float], object]) -> float:
        processes, device = self.runtime.processes, self.runtime.device
        batches = self._draw(epoch_order(self.seed, self.fold, self.epoch))
        shares = [batch[processes.rank :: processes.size] for batch in batches]
        # A process with no share of a short batch must still join in: it uses a graph at weight 0.
        fed = [
            share if len(share) else batch[:1] for share, batch in zip(shares, batches, strict=True)
        ]
        seed = derive_seed(self.seed, self.fold, self.epoch, processes.rank)
        torch.manual_seed(seed)

        order = np.concatenate(fed)
        labels = self.objective.labels(self.dataset.y[order], self.dataset.bounds_of(order))
        labels_by_step = labels.to(device, self.runtime.dtype).split([len(ids) for ids in fed])
        own = [int(self.labels_known[share].sum()) for share in shares]
        total = [int(self.labels_known[batch].sum()) for batch in batches]
        loss_sum = torch.zeros((), dtype=self.runtime.dtype, device=device)
        self.replica.train()
        steps = ((ids, derive_seed(seed, step)) for step, ids in enumerate(fed))
        for step, bag in enumerate(self.fast.batches(steps)):
            # So that the processes' mean gradient is that of the mean loss over the whole batch.
            weight = processes.size * own[step] / max(total[step], 1)
            closure = partial(self._gradients, bag, labels_by_step[step], weight)
            loss_sum.add_(self.optimizer.step(closure), alpha=own[step])
            if self.releases_memory:  # batches of other sizes would go on touching other holes
                release_freed_memory()
            advance(1 / len(fed))
        return processes.sum(loss_sum).item() / max(sum(total), 1)

    def _gradients(self, bag: Bag | Pieces, labels: Tensor, weight: float) -> Any:
        loss = self.step(bag, labels, weight)
        if self.settings.clip:
            nn.utils.clip_grad_norm_(self.model.parameters(), self.settings.clip, foreach=True)
        return loss

    def _costs(self, curve: str) -> np.ndarray:
        return selection.costs(getattr(self.curves, curve), curve, self.dataset.metric)

    def _best_epoch(self) -> int:
        return selection.lowest(self._costs(self.rule), self.settings) if self.rule else self.epoch

    def _usable_curves(self, split: Split, config: Config) -> tuple[str | None, str]:
        """The curves that choose the epoch (none for the last) and steer the schedule."""
        for part, ids in (("training", self.train_ids), ("validation", split.valid)):
            if not self.labels_known[ids].any():
                raise UserError(
                    f"Fold {self.fold} has no labelled {part} graph. "
                    "Label more graphs, or change the split."
                )
        rule = self.settings.select if self.settings.select.startswith("valid") else None
        monitor = config.schedule.monitor
        if self.held_out.has_valid_score:
            return rule, monitor
        log.warning(
            f"Fold {self.fold}: the validation graphs are all of one class, so "
            f"{self.dataset.metric} is undefined there. The validation loss takes its place in "
            "choosing the epoch and rate."
        )
        return rule and "valid_loss", monitor.replace("score", "loss")

    def _require_finite(self, values: float | np.ndarray, what: str) -> None:
        if not np.isfinite(values).all():
            raise UserError(
                f"Training diverged in fold {self.fold}, epoch {self.epoch + 1}: {what} is not "
                f"finite. Try a lower train.lr than {self.settings.lr:g}, or rescale the features."
            )
