"""Training one model on one fold."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ngnn import ragged
from ngnn.batch.pieces import Pieces
from ngnn.data.dataset import Dataset, Split
from ngnn.engine import norm_statistics
from ngnn.engine.epochs import Advance, RecordedEpochs, SteppedEpochs
from ngnn.engine.evaluation import Batches
from ngnn.engine.fast_paths import FastPaths, GradientPass
from ngnn.engine.interleaving import Turns
from ngnn.engine.objective import Objective
from ngnn.engine.optimizers import build_optimizer
from ngnn.engine.schedules import Schedule
from ngnn.engine.snapshot import Snapshot
from ngnn.errors import UserError
from ngnn.ops import Bag
from ngnn.runs.records import FoldResult, Scores, is_error
from ngnn.runtime.runtime import Runtime, derive_seed
from ngnn.scoring import selection
from ngnn.scoring.held_out import HeldOut, training_ids
from ngnn.settings.root import Config
from ngnn.settings.training import TrainSettings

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


def batches_of_epochs(
    ids: np.ndarray, config: Config, fold: int, item_of: np.ndarray | None = None
) -> Iterator[list[np.ndarray]]:
    """Yield the batches of each epoch that a fold may train for."""
    for epoch in range(config.train.epochs):
        yield draw_batches(ids, config.train, epoch_order(config.seed, fold, epoch), item_of)


class Trainer:
    """Trains one model on one fold.

    All randomness comes from the seed, the fold and the epoch, so its state holds none.
    """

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
        self.config, self.settings, self.seed, self.fold = config, config.train, config.seed, fold
        self.dataset, self.model, self.fast, self.runtime = dataset, model, fast, runtime
        self.batcher, self.split = fast.batcher, split
        self.train_ids = training_ids(dataset, split, self.settings)
        y, bounds = dataset.y[self.train_ids], dataset.bounds_of(self.train_ids)
        self.objective = Objective.fit(dataset.targets, self.settings, y, bounds)
        self.labels_known = (~np.isnan(dataset.y)).sum(axis=1)
        self._require_labels()
        self.held_out = HeldOut(dataset, split, self.objective)
        self.batches = Batches(self.batcher, self.held_out.ids, self.settings, self.seed, runtime)
        self.norm_sample = None
        if norm_statistics.norms_of(model):
            ids = self.train_ids
            self.norm_sample = norm_statistics.sample_of(
                self.batcher, ids, self.settings, self.seed
            )
        self.rule, self.monitor = self._usable_curves()

        self.optimizer = build_optimizer(model, config.optimizer, self.settings.lr, fast.records)
        rising = self.monitor == "valid_score" and not is_error(dataset.metric)
        self.schedule = Schedule(self.optimizer, config.schedule, self.settings.epochs, rising)
        self.curves = selection.Curves()
        self.scores_by_epoch: list[Scores] = []
        self._latest: Snapshot | None = None
        self._selected: Callable[[], dict[str, Any]] = dict

    def step(self, bag: Bag | Pieces, labels: Tensor, weight: float = 1.0) -> Tensor:
        """Update the model on one batch, and return that batch's loss."""
        if (size := bag.example_size) is not None and len(size) > len(labels):
            labels = nn.functional.pad(labels, (0, 0, 0, len(size) - len(labels)), value=torch.nan)

        def gradients() -> Tensor:  # ASAM asks for them twice
            loss = self._replayed_gradients(bag, labels, weight)
            self.runtime.processes.average_gradients(self.model)
            if self.settings.clip:
                parameters = self.optimizer.parameters
                nn.utils.clip_grad_norm_(parameters, self.settings.clip, foreach=True)
            return loss

        return self.optimizer.step(gradients)

    def _forward_and_backward(self, bag: Bag | Pieces, labels: Tensor, weight: Any) -> Tensor:
        self.optimizer.zero_grad()
        with self.runtime.products():
            with self.runtime.autocast():
                loss = self.fast.loss(self.model, self.objective, bag, labels)
            (loss if isinstance(weight, float) and weight == 1 else loss * weight).backward()
        return loss.detach()

    def run_epoch(self, advance: Advance) -> Turns:
        """Train, evaluate and select. Each step calls `advance` with its share of the epoch."""
        batches = self._draw(epoch_order(self.seed, self.fold, self.epoch))
        seed = derive_seed(self.seed, self.fold, self.epoch, self.runtime.processes.rank)
        snapshot, seconds = yield from self._epochs.run(batches, seed, advance)
        known = self.labels_known[np.concatenate(batches)].sum()
        train_loss = snapshot["loss"].item() / max(int(known), 1)
        outputs = snapshot["outputs"].double().numpy()
        self._require_finite(train_loss, "the training loss")
        self._require_finite(outputs, "a prediction for a held-out graph")
        scores = self.held_out.score(outputs)
        self.curves.append(train_loss=train_loss, epoch_seconds=seconds, **scores._asdict())
        self.schedule.step(getattr(self.curves, self.monitor)[-1])
        self._latest = snapshot
        if self.best_epoch == self.epoch:
            self._selected = partial(_checkpoint, snapshot, self.epoch, self.objective)
        if self.settings.select == "held_out_mean":
            self.scores_by_epoch.append(self.held_out.all_scores(outputs))

    def review(self, loss_sum: Tensor) -> Snapshot:
        """Evaluate the model, and copy all that the host needs of the epoch into one buffer."""
        with norm_statistics.for_evaluation(self.model, self.norm_sample, self.runtime):
            self.runtime.processes.adopt_main_statistics(self.model)
            entries: dict[str, Any] = {
                "loss": loss_sum,
                "outputs": self.batches.on_device(self.model),
            }
            buffers = self.model.named_buffers(remove_duplicate=False) if self.norm_sample else ()
            entries["buffers"] = {name: buffer.clone() for name, buffer in buffers}
        entries["model"] = self.model.state_dict()
        entries["optimizer"] = self.optimizer.state_dict()["state"]
        return Snapshot.of(entries, self.runtime.device)

    def can_record_review(self) -> bool:
        sample = self.norm_sample
        in_one_pass = sample is None or (len(sample.steps) == 1 and sample.can_record())
        return in_one_pass and self.batches.bags.can_record()

    def labels(self, ids: np.ndarray) -> Tensor:
        return self.objective.labels(self.dataset.y[ids], self.dataset.bounds_of(ids))

    def close(self) -> None:
        """Give back the recordings' memory now, without waiting for the garbage collector."""
        vars(self).pop("_replayed_gradients", None)
        if epochs := vars(self).pop("_epochs", None):
            epochs.close()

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

    @property
    def best_epoch(self) -> int:
        """The epoch to report, among those that have finished."""
        return selection.lowest(self._costs(self.rule), self.settings) if self.rule else self.epoch

    def latest(self) -> dict[str, Any]:
        """Return a checkpoint of the model as it was last evaluated."""
        assert self._latest is not None
        return _checkpoint(self._latest, self.epoch, self.objective)

    def selected(self) -> dict[str, Any]:
        """Return a checkpoint of the model at the reported epoch."""
        return self._selected()

    def selected_outputs(self) -> np.ndarray:
        """Load the selected weights into the model, and return its held-out outputs."""
        self.model.load_state_dict(self.selected()["model"])
        return self.batches.run(self.model)

    def result(self, selected_outputs: np.ndarray) -> FoldResult:
        best = self.best_epoch
        return FoldResult(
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

    def state(self) -> Callable[[], dict[str, Any]]:
        """Return a function that gives the state after this epoch, even after later ones."""
        snapshot, selected, lr = self._latest, self._selected, self.optimizer.lr
        assert snapshot is not None
        schedule, scores = self.schedule.state_dict(), list(self.scores_by_epoch)
        curves = {name: list(curve) for name, curve in vars(self.curves).items()}
        return lambda: {
            "model": snapshot["model"],
            "optimizer": {"state": snapshot["optimizer"], "param_groups": [{"lr": lr}]},
            "schedule": schedule,
            "curves": curves,
            "selected": selected(),
            "scores_by_epoch": [each.model_dump() for each in scores],
        }

    def load_state(self, state: dict[str, Any]) -> None:
        """Carry on from a state. That of a finished fold has no model, optimiser or schedule."""
        if "model" in state:
            self.model.load_state_dict(state["model"])
            self.optimizer.load_state_dict(state["optimizer"])
            self.schedule.load_state_dict(state["schedule"])
        self.curves = selection.Curves(**state["curves"])
        self._selected = state["selected"].copy
        self.scores_by_epoch = list(map(Scores.model_validate, state.get("scores_by_epoch", [])))

    @cached_property
    def _replayed_gradients(self) -> GradientPass:
        return self.fast.replayed(self._forward_and_backward, self.model)

    @cached_property
    def _epochs(self) -> SteppedEpochs | RecordedEpochs:
        if not self.held_out.has_valid_score:
            log.warning(
                f"Fold {self.fold}: the validation graphs are all of one class, so "
                f"{self.dataset.metric} is undefined there. The validation loss takes its place in "
                "choosing the epoch and rate."
            )
        if not self.fast.records:
            return SteppedEpochs(self, bool(self.config.engine.release_mb))
        return RecordedEpochs(self, batches_of_epochs(self.train_ids, self.config, self.fold))

    def _draw(self, rng: np.random.Generator) -> list[np.ndarray]:
        return draw_batches(self.train_ids, self.settings, rng, self.batcher.item_of)

    def _costs(self, curve: str) -> np.ndarray:
        return selection.costs(getattr(self.curves, curve), curve, self.dataset.metric)

    def _usable_curves(self) -> tuple[str | None, str]:
        """Return the curves that choose the epoch (none for the last) and steer the schedule."""
        rule = self.settings.select if self.settings.select.startswith("valid") else None
        monitor = self.config.schedule.monitor
        if self.held_out.has_valid_score:
            return rule, monitor
        return rule and "valid_loss", monitor.replace("score", "loss")

    def _require_labels(self) -> None:
        for part, ids in (("training", self.train_ids), ("validation", self.split.valid)):
            if not self.labels_known[ids].any():
                raise UserError(
                    f"Fold {self.fold} has no labelled {part} graph. "
                    "Label more graphs, or change the split."
                )

    def _require_finite(self, values: float | np.ndarray, what: str) -> None:
        if not np.isfinite(values).all():
            raise UserError(
                f"Training diverged in fold {self.fold}, epoch {self.epoch + 1}: {what} is not "
                f"finite. Try a lower train.lr than {self.settings.lr:g}, or rescale the features."
            )


def evaluated_weights(snapshot: Snapshot) -> dict[str, Any]:
    """Return the model's state with the norms' statistics that it was evaluated with."""
    buffers = snapshot["buffers"]
    return {name: buffers.get(name, value) for name, value in snapshot["model"].items()}


def _checkpoint(snapshot: Snapshot, epoch: int, objective: Objective) -> dict[str, Any]:
    return {"epoch": epoch, "model": evaluated_weights(snapshot), "scale": asdict(objective.scale)}
