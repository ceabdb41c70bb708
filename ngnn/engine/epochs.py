"""The two ways to run an epoch: step by step from the host, or as replays of CUDA graphs."""

import time
from collections.abc import Callable, Generator, Iterable, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ngnn.batch import shapes
from ngnn.batch.collation import Collator, Plan
from ngnn.batch.packs import Packs, upload
from ngnn.engine.fast_paths import FastPaths
from ngnn.engine.keyed_dropout import MOST_CALLS, KeyedDropout
from ngnn.engine.optimizers import Optimizer
from ngnn.engine.replay import Recorded, Recorder
from ngnn.engine.schedules import Schedule
from ngnn.engine.snapshot import Snapshot
from ngnn.ops.cpu.process import release_freed_memory
from ngnn.runtime.runtime import Runtime, derive_seed

Advance = Callable[[float], object]
"""A progress callback. It is called after each step, with that step's fraction of the epoch."""


class Learner(Protocol):
    """The members of `Trainer` that an epoch uses."""

    model: nn.Module
    optimizer: Optimizer
    schedule: Schedule
    batches_per_update: int
    runtime: Runtime
    fast: FastPaths
    train_ids: np.ndarray
    labels_known: np.ndarray
    """The number of labels that are not missing, for each example of the data set."""

    def labels(self, ids: np.ndarray) -> Tensor:
        """Return these examples' labels on the host."""

    def step(self, bag: Any, labels: Tensor, weight: float = 1.0) -> Tensor:
        """Update the model on one batch, and return the batch's loss."""

    def accumulate(self, bag: Any, labels: Tensor, weight: Any) -> Tensor:
        """Add one batch's weighted gradient to the next update's, and return the batch's loss."""

    def update(self, loss: Tensor | None = None, again: Callable[[], Tensor] | None = None) -> None:
        """Update the model from the accumulated gradients."""

    def evaluate(self, loss_sum: Tensor) -> Snapshot:
        """Evaluate the model, and copy the epoch's results and weights into one buffer."""

    def can_record_evaluation(self) -> bool:
        """Return whether `evaluate` runs without the host, so that it can be recorded."""


class EpochResult(NamedTuple):
    snapshot: Snapshot
    """The result of `evaluate`, copied to the host."""
    seconds: float
    """The time of the training pass."""


Epoch = Generator[bool, None, EpochResult]
"""A running epoch. It yields when another model may take a turn: True if it awaits the device."""


class SteppedEpochs:
    """Runs epochs in which the host fetches each batch and calls `step` on it."""

    def __init__(self, learner: Learner, releases_memory: bool) -> None:
        self.learner, self.releases_memory = learner, releases_memory

    def run(self, batches: Sequence[np.ndarray], seed: int, advance: Advance) -> Epoch:
        learner, runtime, start = self.learner, self.learner.runtime, time.perf_counter()
        processes, known = runtime.processes, learner.labels_known
        shards = [batch[processes.rank :: processes.size] for batch in batches]
        # A process with an empty shard must still join the all-reduce, with one graph at weight 0.
        fed = [own if len(own) else batch[:1] for own, batch in zip(shards, batches, strict=True)]
        torch.manual_seed(seed)
        labels = learner.labels(np.concatenate(fed)).to(runtime.device, runtime.dtype)
        labels_by_step = labels.split([len(ids) for ids in fed])
        loss_sum = torch.zeros((), dtype=runtime.dtype, device=runtime.device)
        learner.model.train()
        specs = [(ids, derive_seed(seed, step)) for step, ids in enumerate(fed)]
        bags = learner.fast.batches(iter(specs))
        own = [int(known[shard].sum()) for shard in shards]
        totals = _totals([known[batch].sum() for batch in batches], learner.batches_per_update)
        # The processes' mean gradient is then that of the mean loss over the update's batches.
        weights = [processes.size * n / max(total, 1) for n, total in zip(own, totals, strict=True)]

        def accumulated(group: range, bags: Iterable[Any], counts: bool) -> Tensor:
            total = torch.zeros_like(loss_sum)
            for step, bag in zip(group, bags, strict=True):
                loss = learner.accumulate(bag, labels_by_step[step], weights[step])
                total.add_(loss, alpha=weights[step])
                if counts:
                    loss_sum.add_(loss, alpha=own[step])
            return total

        def again(group: range) -> Tensor:
            """Build the batches anew, since holding them all would defeat the accumulation."""
            rebuilt = (learner.fast.batcher.batch(fed[i], True, specs[i][1]) for i in group)
            return accumulated(group, rebuilt, counts=False)

        size = learner.batches_per_update
        for first, bag in zip(range(0, len(fed), size), bags, strict=True):
            group = range(first, min(first + size, len(fed)))
            if size == 1:
                loss = learner.step(bag, labels_by_step[first], weights[first])
                loss_sum.add_(loss, alpha=own[first])
            else:
                loss = accumulated(group, chain([bag], islice(bags, size - 1)), counts=True)
                learner.update(loss, partial(again, group))
            learner.schedule.after_update()
            if self.releases_memory:  # batches of varying sizes fragment the heap
                release_freed_memory()
            advance(len(group) / len(fed))
        processes.sum(loss_sum).item()  # waits for the device, so that the time is right
        seconds = time.perf_counter() - start
        snapshot = learner.evaluate(loss_sum)
        yield from ()  # makes this a generator, like `RecordedEpochs.run`
        return EpochResult(snapshot.with_data(snapshot.data.cpu()), seconds)


class RecordedEpochs:
    """Runs epochs by replaying CUDA graphs: one per batch shape, and one for the evaluation.

    For each epoch the host uploads a table of steps, replays the graphs, and reads the results back
    once. A row of the table holds a batch's graph ids, the offsets of their packs, their rows in
    the labels, the number of known labels in the batch and in its update, and the dropout key. If
    batches are accumulated, the update is a graph of its own.

    Args:
        learner: The trainer. Its packs must be on the device.
        all_epochs: The batches of every epoch. They decide the padded shapes, so that a resumed run
            has the same shapes and results as an uninterrupted one.
    """

    def __init__(self, learner: Learner, all_epochs: Iterable[Sequence[np.ndarray]]) -> None:
        packs = learner.fast.batcher.packs
        assert packs is not None
        self.learner, self.packs, runtime = learner, packs, learner.runtime
        self.shapes, self.batch_size, most_steps = shapes_of(packs, all_epochs)
        self.labels_known = np.append(learner.labels_known, 0)  # the last entry is for padding
        self.rows = int(self.shapes[-1, packs.layout.number("graphs")])
        self.label_row = np.full(packs.absent + 1, len(learner.train_ids))
        self.label_row[learner.train_ids] = np.arange(len(learner.train_ids))
        labels = nn.functional.pad(learner.labels(learner.train_ids), (0, 0, 0, 1), value=torch.nan)
        self.labels = labels.to(runtime.device, runtime.dtype)
        self.loss_sum = self.labels.new_zeros(())
        columns = 2 * self.batch_size + self.rows + 3
        self.step_table = self.labels.new_zeros((most_steps, columns), dtype=torch.int64)
        self.cursor = self.step_table.new_zeros(1)

        self.recorder = Recorder(learner.fast.recording)
        collators = (Collator(Plan(packs, shape, padded=True)) for shape in self.shapes)
        self.steps = [Recorded(partial(self._step, each), self.recorder) for each in collators]
        self.update = Recorded(learner.update, self.recorder)
        evaluate = partial(learner.evaluate, self.loss_sum)
        self.evaluate = Recorded(evaluate, self.recorder, learner.can_record_evaluation)

    def run(self, batches: Sequence[np.ndarray], seed: int, advance: Advance) -> Epoch:
        recorder, graphs = self.recorder, self.packs.as_matrix(batches, self.rows)
        shape_of_step = shapes.smallest_fitting(self.packs.totals(graphs), self.shapes)
        with recorder.after_current_stream():
            step_table = upload(self._step_table(graphs, seed), self.step_table.device)
            self.step_table[: len(step_table)] = step_table
            self.cursor.zero_()
            self.loss_sum.zero_()
            self.learner.optimizer.upload_lr()
        start = recorder.mark()
        size = self.learner.batches_per_update
        for done, shape in enumerate(shape_of_step.tolist(), 1):
            self.steps[shape]()
            if done % size == 0 or done == len(batches):
                self._finish_update()
            advance(1 / len(batches))
            yield False
        end = recorder.mark()
        snapshot = self.evaluate()
        data = yield from recorder.read_back(snapshot.data)
        return EpochResult(snapshot.with_data(data), start.elapsed_time(end) / 1000)

    def close(self) -> None:
        """Free the CUDA graphs now. They form a reference cycle with this object."""
        self.recorder.close()
        del self.steps, self.update, self.evaluate

    def _finish_update(self) -> None:
        learner = self.learner
        if learner.batches_per_update > 1:
            self.update()
        if learner.schedule.each_update:
            learner.schedule.after_update()
            with self.recorder.after_current_stream():
                learner.optimizer.upload_lr()

    def _step_table(self, graphs: np.ndarray, seed: int) -> np.ndarray:
        chosen, known = graphs[:, : self.batch_size], self.labels_known[graphs].sum(axis=1)
        keys = (seed << 32) + MOST_CALLS * np.arange(len(graphs))
        columns = chosen, self.packs.bounds[chosen, 0], self.label_row[graphs]
        totals = _totals(known, self.learner.batches_per_update)
        return np.column_stack([*columns, known, np.maximum(totals, 1), keys])

    def _step(self, collator: Collator) -> None:
        row = self.step_table.index_select(0, self.cursor)[0]
        self.cursor += 1
        selection, label_rows, (known, total, key) = row.split([2 * self.batch_size, self.rows, 3])
        bag = collator.load(self.packs.data, selection.view(2, -1))
        self.learner.model.train()
        labels = self.labels.index_select(0, label_rows)
        with KeyedDropout(key):
            if self.learner.batches_per_update == 1:
                loss = self.learner.step(bag, labels)
            else:
                loss = self.learner.accumulate(bag, labels, known.to(labels.dtype) / total)
        self.learner.optimizer.zero_grad()  # so that other recordings can use that memory
        self.loss_sum.addcmul_(loss, known)


def _totals(known: Sequence[int] | np.ndarray, size: int) -> list[int]:
    """Return, for each batch, the sum of `known` over the `size` batches of its update."""
    sums = np.add.reduceat(known, np.arange(0, len(known), size))
    return sums.repeat(size)[: len(known)].tolist()


def shapes_of(
    packs: Packs, all_epochs: Iterable[Sequence[np.ndarray]]
) -> tuple[np.ndarray, int, int]:
    """Return padded shapes for all these batches, the largest batch size, and the most steps."""
    totals, batch_size = [], 0
    for batches in all_epochs:
        batch_size = max(batch_size, *map(len, batches))
        totals.append(packs.totals(packs.as_matrix(batches, batch_size)))
    lengths, dims = np.concatenate(totals), packs.layout.dims
    lengths[:, packs.layout.number("graphs")] = batch_size  # so that one table serves all shapes
    return shapes.shapes_for(lengths, dims), batch_size, max(map(len, totals))
