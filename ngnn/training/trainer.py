"""Trains one model on one fold. `Trainer.step` has the forward pass, backward pass and update."""

import logging
from collections.abc import Callable, Iterator
from contextlib import nullcontext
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
from ngnn.engine.accumulation import GradientSum
from ngnn.engine.averaging import WeightAverage
from ngnn.engine.epochs import Advance, RecordedEpochs, SteppedEpochs
from ngnn.engine.evaluation import Batches
from ngnn.engine.fast_paths import FastPaths
from ngnn.engine.interleaving import Turns
from ngnn.engine.objective import Objective
from ngnn.engine.optimizers import build_optimizer, plain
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
    """Return the generator that shuffles one epoch's examples."""
    return np.random.default_rng(derive_seed(seed, fold, epoch))


def draw_batches(
    ids: np.ndarray,
    settings: TrainSettings,
    rng: np.random.Generator,
    item_of: np.ndarray | None = None,
) -> list[np.ndarray]:
    """Return the example ids of each step of one epoch.

    If `item_of` maps each example to its graph, whole graphs are drawn, each with all its examples.
    """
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
    """Yield the batches of every epoch that a fold may train for."""
    for epoch in range(config.train.epochs):
        yield draw_batches(ids, config.train, epoch_order(config.seed, fold, epoch), item_of)


class Trainer:
    """Trains one model on one fold, and tracks its scores and its best epoch.

    All randomness is derived from the seed, the fold and the epoch, so a checkpoint needs no random
    state.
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
        objective = Objective.fit(dataset.targets, self.settings, y, bounds)
        self.objective = objective.with_loss(config.loss, y, runtime.device, runtime.dtype)
        self.labels_known = (~np.isnan(dataset.y)).sum(axis=1)
        self._require_labels()
        self.held_out = HeldOut(dataset, split, self.objective)
        self.batches = Batches(self.batcher, self.held_out.ids, self.settings, self.seed, runtime)
        self.norm_sample, ids = None, self.train_ids
        if norm_statistics.norms_of(model):
            self.norm_sample = norm_statistics.sample_of(fast.batcher, ids, config.train, self.seed)
        self.rule, self.monitor = self._usable_curves()

        self.optimizer = build_optimizer(model, config.optimizer, self.settings.lr, fast.records)
        rising = self.monitor == "valid_score" and not is_error(dataset.metric)
        self.batches_per_update = self.settings.accumulate or 1
        updates = -(-len(self._draw(np.random.default_rng(0))) // self.batches_per_update)
        epochs = self.settings.epochs
        self.schedule = Schedule(self.optimizer, config.schedule, epochs, rising, updates)
        self.average = WeightAverage(model, self.settings.ema) if self.settings.ema else None
        self._gradient_sum = GradientSum(self.optimizer.parameters, fast.records)
        self.curves = selection.Curves()
        self.scores_by_epoch: list[Scores] = []
        self._latest: Snapshot | None = None
        self._selected: Callable[[], dict[str, Any]] = dict
        self._epochs: SteppedEpochs | RecordedEpochs | None = None
        self._replayed = fast.replayed(self._forward_and_backward, model) if fast.replays else None

    def step(self, bag: Bag | Pieces, labels: Tensor, weight: float = 1.0) -> Tensor:
        """Update the model on one batch, and return that batch's loss.

        `RecordedEpochs` records this same method as a CUDA graph. Under `torchrun`, `weight`
        scales the gradient to this process's part of the batch.
        """
        loss = self._backpropagate(bag, labels, weight)
        self._apply_gradients(loss, lambda: self._backpropagate(bag, labels, weight), weight)
        return loss

    def accumulate(self, bag: Bag | Pieces, labels: Tensor, weight: Any) -> Tensor:
        """Add one batch's weighted gradient to the next `update`'s, and return the batch's loss."""
        loss = self._backpropagate(bag, labels, weight)
        self._gradient_sum.add()
        return loss

    def update(self, loss: Tensor | None = None, again: Callable[[], Tensor] | None = None) -> None:
        """Update the model from the accumulated gradients.

        Args:
            loss: The weighted sum of the batches' losses, or None in a recorded update.
            again: Accumulates the same batches again and returns that sum, or is None likewise.
        """

        def recompute() -> Tensor:
            assert again is not None
            self._gradient_sum.clear()
            loss = again()
            self._gradient_sum.assign()
            return loss

        self._gradient_sum.assign()
        self._apply_gradients(loss, recompute)
        self._gradient_sum.clear()

    def _apply_gradients(
        self, loss: Tensor | None, recompute: Callable[[], Tensor], weight: float = 1.0
    ) -> None:
        """Update the weights and their average. Only ASAM and the like of L-BFGS `recompute`."""
        self.optimizer.update(lambda: self._reduce(recompute(), weight), self._reduce(loss, weight))
        if self.average:
            self.average.update()

    def _reduce(self, loss: Tensor | None, weight: float) -> Tensor | None:
        """Average the gradients over the processes, clip them, and return the matching loss."""
        processes = self.runtime.processes
        processes.average_gradients(self.model)
        if self.settings.clip:
            nn.utils.clip_grad_norm_(self.optimizer.parameters, self.settings.clip, foreach=True)
        if loss is None or processes.size == 1 or not self.optimizer.takes_closure:
            return loss
        return processes.sum(loss * weight) / processes.size  # all must take one line search

    def _backpropagate(self, bag: Bag | Pieces, labels: Tensor, weight: Any) -> Tensor:
        if (size := bag.example_size) is not None and len(size) > len(labels):  # a padded batch
            labels = nn.functional.pad(labels, (0, 0, 0, len(size) - len(labels)), value=torch.nan)
        return (self._replayed or self._forward_and_backward)(bag, labels, weight)

    def _forward_and_backward(self, bag: Bag | Pieces, labels: Tensor, weight: Any) -> Tensor:
        self.optimizer.zero_grad()
        with self.runtime.products():
            with self.runtime.autocast():
                loss = self.fast.compiled_loss(self.model, self.objective, bag, labels)
                if loss is None:
                    loss = self.objective.training_loss(self.model(bag), labels)
            (loss if isinstance(weight, float) and weight == 1 else loss * weight).backward()
        return loss.detach()

    def run_epoch(self, advance: Advance) -> Turns:
        """Train for one epoch, evaluate, step the schedule and note the best epoch.

        This is a generator, so that several models can take turns on a GPU. Drive it with
        `run_alone` or `run_together`.
        """
        batches = self._draw(epoch_order(self.seed, self.fold, self.epoch))
        seed = derive_seed(self.seed, self.fold, self.epoch, self.runtime.processes.rank)
        snapshot, seconds = yield from self.epoch_runner().run(batches, seed, advance)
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

    def evaluate(self, loss_sum: Tensor) -> Snapshot:
        """Predict the held-out examples, and copy the results and the weights into one buffer."""
        if self.average:  # a resumed run gives every process the main one's running statistics
            self.runtime.processes.adopt_main_statistics(self.model)
        with (
            self.average.applied() if self.average else nullcontext(),
            norm_statistics.for_evaluation(self.model, self.norm_sample, self.runtime),
        ):
            self.runtime.processes.adopt_main_statistics(self.model)
            entries: dict[str, Any] = {
                "loss": loss_sum,
                "outputs": self.batches.on_device(self.model),
            }
            buffers = self.model.named_buffers(remove_duplicate=False) if self.norm_sample else ()
            replaced = self.model.state_dict().items() if self.average else buffers
            entries["evaluated"] = {name: value.clone() for name, value in replaced}
        entries["average"] = self.average.state_dict() if self.average else None
        entries["model"] = self.model.state_dict()
        entries["optimizer"] = self.optimizer.inner.state_dict()["state"]
        return Snapshot.of(entries, self.runtime.device)

    def can_record_evaluation(self) -> bool:
        sample = self.norm_sample
        in_one_pass = sample is None or (len(sample.steps) == 1 and sample.can_record())
        return in_one_pass and self.batches.bags.can_record()

    def labels(self, ids: np.ndarray) -> Tensor:
        return self.objective.labels(self.dataset.y[ids], self.dataset.bounds_of(ids))

    def close(self) -> None:
        """Free the CUDA graphs' memory now, without waiting for the garbage collector."""
        if isinstance(self._epochs, RecordedEpochs):
            self._epochs.close()
        self._epochs = self._replayed = None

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
        """The epoch to report, counted from 1, among those that have finished."""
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
        """Return a function that builds this epoch's resume state, even after later epochs.

        Most states are never written, so the snapshot is unpacked only on demand.
        """
        snapshot, selected, groups = self._latest, self._selected, self.optimizer.groups()
        assert snapshot is not None
        schedule, scores = self.schedule.state_dict(), list(self.scores_by_epoch)
        curves = {name: list(curve) for name, curve in vars(self.curves).items()}
        return lambda: {
            "model": snapshot["model"],
            "optimizer": {"state": plain(snapshot["optimizer"]), "param_groups": groups},
            "average": snapshot["average"],
            "schedule": schedule,
            "curves": curves,
            "selected": selected(),
            "scores_by_epoch": [each.model_dump() for each in scores],
        }

    def load_state(self, state: dict[str, Any]) -> None:
        """Resume from a state. A finished fold's state has no model, optimiser or schedule."""
        if "model" in state:
            self.model.load_state_dict(state["model"])
            self.optimizer.load_state_dict(state["optimizer"])
            self.schedule.load_state_dict(state["schedule"])
            if self.average:
                self.average.load_state_dict(state["average"])
        self.curves = selection.Curves(**state["curves"])
        self._selected = state["selected"].copy
        self.scores_by_epoch = list(map(Scores.model_validate, state.get("scores_by_epoch", [])))

    def epoch_runner(self) -> SteppedEpochs | RecordedEpochs:
        """Return the object that runs the epochs. The first call builds it."""
        self._epochs = self._epochs or self._build_epoch_runner()
        return self._epochs

    def _build_epoch_runner(self) -> SteppedEpochs | RecordedEpochs:
        if not self.held_out.has_valid_score:
            log.warning(
                f"Fold {self.fold}: {self.dataset.metric} is undefined on the validation graphs, "
                "as when they are all of one class. The validation loss takes its place in "
                "choosing the epoch and in the learning rate schedule."
            )
        if not self.fast.records:
            return SteppedEpochs(self, bool(self.config.engine.release_mb))
        return RecordedEpochs(self, batches_of_epochs(self.train_ids, self.config, self.fold))

    def _draw(self, rng: np.random.Generator) -> list[np.ndarray]:
        return draw_batches(self.train_ids, self.settings, rng, self.batcher.item_of)

    def _costs(self, curve: str) -> np.ndarray:
        return selection.costs(getattr(self.curves, curve), curve, self.dataset.metric)

    def _usable_curves(self) -> tuple[str | None, str]:
        """Return the curve that picks the epoch (None for the last) and the schedule's curve."""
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
    """Return the model's weights as evaluated: averaged or not, with batch norm's statistics."""
    evaluated = snapshot["evaluated"]
    return {name: evaluated.get(name, value) for name, value in snapshot["model"].items()}


def _checkpoint(snapshot: Snapshot, epoch: int, objective: Objective) -> dict[str, Any]:
    return {"epoch": epoch, "model": evaluated_weights(snapshot), "scale": asdict(objective.scale)}
