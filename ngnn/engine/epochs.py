"""The two ways to run an epoch: the host launches each step's parts, or it only replays."""

import time
from collections.abc import Callable, Generator, Iterable, Sequence
from functools import partial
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
from ngnn.engine.snapshot import Snapshot
from ngnn.ops.cpu.process import release_freed_memory
from ngnn.runtime.runtime import Runtime, derive_seed

Advance = Callable[[float], object]
"""Is called after each step with that step's share of the epoch."""


class Learner(Protocol):
    """What an epoch needs of a trainer."""

    model: nn.Module
    optimizer: Optimizer
    runtime: Runtime
    fast: FastPaths
    train_ids: np.ndarray
    labels_known: np.ndarray
    """For each example of the data set, the number of its labels that are not missing."""

    def labels(self, ids: np.ndarray) -> Tensor:
        """Return these examples' labels on the host."""

    def step(self, bag: Any, labels: Tensor, weight: float = 1.0) -> Tensor:
        """Update the model on one batch, and return the batch's loss."""

    def review(self, loss_sum: Tensor) -> Snapshot:
        """Evaluate the model, and copy all that the host needs of the epoch."""

    def can_record_review(self) -> bool:
        """Return whether the last review needed nothing from the host."""


class EpochResult(NamedTuple):
    snapshot: Snapshot
    """What `review` returned, on the host."""
    seconds: float
    """The time of the training pass."""


Epoch = Generator[bool, None, EpochResult]
"""An epoch under way. It yields whenever another model may take a turn: True if it is waiting."""


class SteppedEpochs:
    """The host gets each batch, and launches or replays its gradient and then the update."""

    def __init__(self, learner: Learner, releases_memory: bool) -> None:
        self.learner, self.releases_memory = learner, releases_memory

    def run(self, batches: Sequence[np.ndarray], seed: int, advance: Advance) -> Epoch:
        learner, runtime, start = self.learner, self.learner.runtime, time.perf_counter()
        processes, known = runtime.processes, learner.labels_known
        shards = [batch[processes.rank :: processes.size] for batch in batches]
        # A process with no shard of a short batch must still join in: it uses a graph at weight 0.
        fed = [own if len(own) else batch[:1] for own, batch in zip(shards, batches, strict=True)]
        torch.manual_seed(seed)
        labels = learner.labels(np.concatenate(fed)).to(runtime.device, runtime.dtype)
        labels_by_step = labels.split([len(ids) for ids in fed])
        loss_sum = torch.zeros((), dtype=runtime.dtype, device=runtime.device)
        learner.model.train()
        steps = ((ids, derive_seed(seed, step)) for step, ids in enumerate(fed))
        for step, bag in enumerate(learner.fast.batches(steps)):
            own, total = (int(known[ids[step]].sum()) for ids in (shards, batches))
            # The processes' mean gradient is then that of the mean loss over the whole batch.
            weight = processes.size * own / max(total, 1)
            loss_sum.add_(learner.step(bag, labels_by_step[step], weight), alpha=own)
            if self.releases_memory:  # batches of other sizes would go on touching other holes
                release_freed_memory()
            advance(1 / len(fed))
        processes.sum(loss_sum).item()  # waits for the device, so that the time is right
        seconds = time.perf_counter() - start
        snapshot = learner.review(loss_sum)
        yield from ()
        return EpochResult(snapshot.with_data(snapshot.data.cpu()), seconds)

    def close(self) -> None:
        """Do nothing, since it holds no recording."""


class RecordedEpochs:
    """One CUDA graph holds a whole step, and another one all that follows the training pass.

    The host uploads the epoch's schedule, replays, and reads back once. A row of the schedule has
    the graphs of a batch, where their packs start, their rows of the labels, the number of their
    known labels, and the key for dropout.

    Args:
        learner: The trainer, whose packs must lie on the device.
        all_epochs: The batches of every epoch. They decide the shapes, so a resumed run has the
            shapes, and with them the digits, of an unbroken one.
    """

    def __init__(self, learner: Learner, all_epochs: Iterable[Sequence[np.ndarray]]) -> None:
        packs = learner.fast.batcher.packs
        assert packs is not None
        self.learner, self.packs, runtime = learner, packs, learner.runtime
        self.shapes, self.places, most_steps = shapes_of(packs, all_epochs)
        self.labels_known = np.append(learner.labels_known, 0)  # for an empty place
        self.rows = int(self.shapes[-1, packs.layout.number("graphs")])
        self.label_row = np.full(packs.absent + 1, len(learner.train_ids))
        self.label_row[learner.train_ids] = np.arange(len(learner.train_ids))
        labels = nn.functional.pad(learner.labels(learner.train_ids), (0, 0, 0, 1), value=torch.nan)
        self.labels = labels.to(runtime.device, runtime.dtype)
        self.loss_sum = self.labels.new_zeros(())
        columns = 2 * self.places + self.rows + 2
        self.schedule = self.labels.new_zeros((most_steps, columns), dtype=torch.int64)
        self.cursor = self.schedule.new_zeros(1)

        self.recorder = Recorder(learner.fast.recording)
        collators = (Collator(Plan(packs, shape, padded=True)) for shape in self.shapes)
        self.steps = [Recorded(partial(self._step, each), self.recorder) for each in collators]
        review = partial(learner.review, self.loss_sum)
        self.review = Recorded(review, self.recorder, learner.can_record_review)

    def run(self, batches: Sequence[np.ndarray], seed: int, advance: Advance) -> Epoch:
        recorder, graphs = self.recorder, self.packs.as_matrix(batches, self.rows)
        shape_of_step = shapes.smallest_fitting(self.packs.totals(graphs), self.shapes)
        with recorder.after_current_stream():
            schedule = upload(self._schedule(graphs, seed), self.schedule.device)
            self.schedule[: len(schedule)] = schedule
            self.cursor.zero_()
            self.loss_sum.zero_()
            self.learner.optimizer.upload_rates()
        start = recorder.mark()
        for shape in shape_of_step.tolist():
            self.steps[shape]()
            advance(1 / len(batches))
            yield False
        end = recorder.mark()
        snapshot = self.review()
        data = yield from recorder.read_back(snapshot.data)
        return EpochResult(snapshot.with_data(data), start.elapsed_time(end) / 1000)

    def close(self) -> None:
        """Give back the recordings' memory now. They refer to this object, and it to them."""
        self.recorder.close()
        del self.steps, self.review

    def _schedule(self, graphs: np.ndarray, seed: int) -> np.ndarray:
        chosen, known = graphs[:, : self.places], self.labels_known[graphs].sum(axis=1)
        keys = (seed << 32) + MOST_CALLS * np.arange(len(graphs))
        columns = chosen, self.packs.bounds[chosen, 0], self.label_row[graphs]
        return np.column_stack([*columns, known, keys])

    def _step(self, collator: Collator) -> None:
        row = self.schedule.index_select(0, self.cursor)[0]
        self.cursor += 1
        selection, label_rows, (known, key) = row.split([2 * self.places, self.rows, 2])
        bag = collator.load(self.packs.data, selection.view(2, -1))
        self.learner.model.train()
        with KeyedDropout(key):
            loss = self.learner.step(bag, self.labels.index_select(0, label_rows))
        self.learner.optimizer.zero_grad()  # so that other recordings can use that memory
        self.loss_sum.addcmul_(loss, known)


def shapes_of(
    packs: Packs, all_epochs: Iterable[Sequence[np.ndarray]]
) -> tuple[np.ndarray, int, int]:
    """Return the shapes that hold these epochs' batches, their most graphs and most steps."""
    totals, places = [], 0
    for batches in all_epochs:
        places = max(places, *map(len, batches))
        totals.append(packs.totals(packs.as_matrix(batches, places)))
    lengths, dims = np.concatenate(totals), packs.layout.dims
    lengths[:, packs.layout.number("graphs")] = places  # all shapes have one schedule
    return shapes.shapes_for(lengths, dims), places, max(map(len, totals))
