"""Chooses the fastest way to take a step, among those that pass a check on the first batch."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass

import numpy as np
import torch

from ngnn.batch.batcher import Batcher
from ngnn.batch.feeding import Padder
from ngnn.batch.memory import GB
from ngnn.batch.packing import Unpackable
from ngnn.config.model_builder import ModelBuilder
from ngnn.engine import keyed_dropout, optimizers, residence, schedules, sharing_check
from ngnn.engine.epochs import RecordedEpochs
from ngnn.engine.fast_paths import FastPaths, Gradients, require_agreement, without_dropout
from ngnn.engine.interleaving import run_alone
from ngnn.engine.preparation import check_model
from ngnn.errors import UserError
from ngnn.nn import Scheme
from ngnn.runtime.runtime import Runtime
from ngnn.settings.root import Config
from ngnn.training.trainer import Trainer, batches_of_epochs, evaluated_weights

log = logging.getLogger(__name__)

HEADROOM = 2
"""An interleaved model reserves this multiple of the memory that its check used. Each new batch
shape first runs eagerly, which needs memory in addition to the CUDA graphs'."""


@dataclass(eq=False)
class PathChoice:
    """Checks packing, padding, replay and compiling against a plain step, on copies of the model.

    Args:
        builder: The job's config and parts.
        model: An untrained model.
        batcher: A batcher that builds its batches on the host.
        runtime: The device and the processes.
        train_ids: The training examples of each fold that the job runs.
        new_trainer: Builds a single-process trainer for the first fold, from a model and the paths
            to check.
    """

    builder: ModelBuilder
    model: Scheme
    batcher: Batcher
    runtime: Runtime
    train_ids: Mapping[int, np.ndarray]
    new_trainer: Callable[[Scheme, FastPaths], Trainer]
    preprocess_seconds: float = 0.0

    def __post_init__(self) -> None:
        config = self.builder.config
        self._engine, self._cache_dir = config.engine, self.builder.class_cache(config.cache_dir)
        self._plain = FastPaths(self.batcher, config.engine)
        self._first_batch = next(self._shards(min(self.train_ids)))
        self._why_host_updates = _why_host_updates(config)
        self._reference: tuple[np.ndarray, Gradients] | None = None

    def choose(self, used: np.ndarray) -> FastPaths:
        """Return the paths to train with, and log them. `used` lists the examples to pack."""
        config, device = self.builder.config, self.runtime.device
        if config.engine.compile and self.runtime.processes.size > 1:
            raise UserError("The step is not compiled under torchrun; leave engine.compile out.")
        if self.runtime.processes.is_main:
            sharing_check.warn_unread_edges(self.builder, self.batcher)
        check_model(self.builder, self.model, self._plain, self._first_batch)
        why_eager, cache = residence.why_eager(self.builder, device), self._cache_dir
        fast, why_host = None, "the packed step failed its check"
        try:
            with self._preprocessing():
                packed = residence.packed(config.engine, self.batcher, used, cache)
        except Unpackable as reason:
            why_host = str(reason)
        else:
            fast = self._from_packs(packed, replay=not why_eager)
        fast = fast or self._from_host(replay=not why_eager)
        if self.runtime.processes.is_main:
            log.info(_announcement(fast, why_host, why_eager or "the replay failed its check"))
            if fast.replays and self._why_host_updates:
                log.info(f"The update is not replayed, since {self._why_host_updates}.")
        return fast

    def _from_packs(self, batcher: Batcher, replay: bool) -> FastPaths | None:
        assert batcher.packs is not None
        fast, engine = self._paths(batcher), self.builder.config.engine
        alone = self.runtime.processes.size == 1
        fast.records = replay and alone and batcher.packs.is_on_device and not engine.compile
        fast.records &= not self._why_host_updates
        if not fast.records:  # a recorded step's memory is measured instead
            self._require_room()
        with fast.falling_back("The packed step", "batches that the host builds"):
            if fast.records:
                self._check_recorded(fast)
            elif replay or engine.compile:
                self._pad_and_check(fast, replay)
            elif self.runtime.device.type != "cpu" or not self.builder.ours:
                ids, expected = self._plain_step()
                require_agreement(self._gradients_of_step(fast, ids), expected)
            return fast
        return None

    def _from_host(self, replay: bool) -> FastPaths:
        if not self.batcher.store.prepared and residence.should_pack(self._engine, self.batcher):
            with self._preprocessing():
                self.batcher.prepare(self._cache_dir)
        self._require_room()
        if replay or self._engine.compile:
            with (fast := self._paths(self.batcher)).falling_back("The padded step", "eager code"):
                self._pad_and_check(fast, replay)
                return fast
        return self._plain

    def _pad_and_check(self, fast: FastPaths, replay: bool) -> None:
        size = -(-self.builder.config.train.batch_size // self.runtime.processes.size)
        items = self.train_ids[min(self.train_ids)] if fast.batcher.packs else None
        fast.padder, fast.replays = Padder(fast.batcher, size, items), replay
        if self._engine.compile:
            log.info("Compiling the training step.")
            fast.compile()
        ids, expected = self._plain_step()
        # Only the second step is replayed.
        require_agreement(self._gradients_of_step(fast, ids, times=2), expected)
        if not (fast.replays or fast.compiled):  # both fell back, and logged why
            fast.padder = None

    def _check_recorded(self, fast: FastPaths) -> None:
        """Record the step on the largest batch, replay it on the first, and measure its memory."""
        device, (ids, expected) = self.runtime.device, self._plain_step()
        generator = torch.cuda if device.type == "cuda" else torch
        largest = self._largest_batch(fast.batcher)
        keyed_dropout.check(device)
        with self._measuring_memory(fast), self._frozen_trainer(fast) as (trainer, found):
            random_state, failures = generator.get_rng_state(), len(fast.failures)
            with closing(
                RecordedEpochs(trainer, schedule := [[largest, largest], [ids]])
            ) as epochs:
                for batches in schedule:
                    snapshot, _ = run_alone(epochs.run(batches, 0, lambda fraction: None))
            draws = not torch.equal(random_state, generator.get_rng_state())
        if fast.failures[failures:]:
            raise RuntimeError("it could not be recorded.")
        if draws:
            raise RuntimeError("it draws random numbers from torch, other than for dropout.")
        loss = snapshot["loss"] / max(trainer.labels_known[ids].sum(), 1)
        require_agreement(found | {"the loss": loss.to(device)}, expected)

        trainer.model.load_state_dict(evaluated_weights(snapshot))
        held_out = trainer.held_out.ids[: residence.CHECKED_GRAPHS]
        with torch.no_grad():
            outputs = trainer.model.eval()(self.batcher.batch(held_out, False)).prediction
        replayed = snapshot["outputs"][0, : len(held_out)].to(device)
        require_agreement({"a prediction": replayed}, {"a prediction": outputs.to(replayed.dtype)})

    def _plain_step(self) -> tuple[np.ndarray, Gradients]:
        """Return the first batch, halved until it fits in memory, and its eager gradients."""
        ids = self._first_batch
        while not self._reference:
            try:
                self._reference = ids, self._gradients_of_step(self._plain, ids)
            except UserError:
                if not len(ids := ids[: len(ids) // 2]):
                    raise
        return self._reference

    def _gradients_of_step(self, fast: FastPaths, ids: np.ndarray, times: int = 1) -> Gradients:
        with self._frozen_trainer(fast) as (trainer, found):
            labels = trainer.labels(ids).to(self.runtime.device, self.runtime.dtype)
            losses = [trainer.step(bag, labels) for bag in fast.batches([(ids, 0)] * times)]
        return found | {"the loss": losses[-1]}

    @contextmanager
    def _frozen_trainer(self, fast: FastPaths) -> Iterator[tuple[Trainer, Gradients]]:
        """Yield a trainer with a learning rate of zero, and the gradients of its latest step."""
        with (
            without_dropout(self.model) as model,
            closing(self.new_trainer(model, fast)) as trainer,
        ):
            found = {name: torch.zeros_like(p) for name, p in model.named_parameters()}

            def keep_gradients(*hook: object) -> None:
                for name, parameter in model.named_parameters():
                    if parameter.grad is not None:
                        found[name].copy_(parameter.grad.to_dense())

            trainer.optimizer.hold_still()
            trainer.schedule.each_update = False  # or it would raise the rate again
            trainer.optimizer.inner.register_step_pre_hook(keep_gradients)
            yield trainer, found

    @contextmanager
    def _measuring_memory(self, fast: FastPaths) -> Iterator[None]:
        """Set `fast.memory_fraction` from the block's peak memory. Raise if over `memory_gb`."""
        if self.runtime.device.type != "cuda":
            fast.memory_fraction = 0.0
            yield
            return
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_reserved()
        yield
        taken = torch.cuda.max_memory_reserved() - before
        if self._engine.memory_gb and taken > self.batcher.budget:
            raise MemoryError(f"it takes {taken / GB:.1f} GB, more than engine.memory_gb.")
        assert fast.batcher.packs is not None
        room = max(self.batcher.budget - fast.batcher.packs.data.nbytes, 1)
        fast.memory_fraction = min(HEADROOM * taken / room, 1)

    def _largest_batch(self, batcher: Batcher) -> np.ndarray:
        """Return the batch with the most rows that the first fold will train on."""
        assert batcher.packs is not None
        rows, fold = batcher.packs.lengths.sum(axis=1), min(self.train_ids)

        def largest_of(batches: list[np.ndarray]) -> np.ndarray:
            starts = np.cumsum([0, *map(len, batches[:-1])])
            return batches[np.add.reduceat(rows[np.concatenate(batches)], starts).argmax()]

        epochs = batches_of_epochs(self.train_ids[fold], self.builder.config, fold)
        return largest_of([largest_of(batches).copy() for batches in epochs])

    def _require_room(self) -> None:
        for fold in self.train_ids:
            self.batcher.require_room(self._shards(fold), self.builder.config.train.batch_size)

    def _shards(self, fold: int) -> Iterator[np.ndarray]:
        """Yield each process's shard of each batch that a fold will train on."""
        size, config = self.runtime.processes.size, self.builder.config
        for batches in batches_of_epochs(self.train_ids[fold], config, fold, self.batcher.item_of):
            for batch in batches:
                yield from (batch[rank::size] for rank in range(min(size, len(batch))))

    def _paths(self, batcher: Batcher) -> FastPaths:
        fast = FastPaths(batcher, self._engine)
        fast.failures = self._plain.failures
        return fast

    @contextmanager
    def _preprocessing(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.preprocess_seconds += time.perf_counter() - start


def _why_host_updates(config: Config) -> str | None:
    """Return why the update cannot be part of a recorded step, or None if it can."""
    if config.optimizer.name == "asam" and config.train.accumulate:
        return "ASAM passes over the accumulated batches twice"
    reason = optimizers.why_unrecordable(config.optimizer)
    return reason or schedules.why_unrecordable(config.schedule)


def _announcement(fast: FastPaths, why_host: str, why_eager: str) -> str:
    if packs := fast.batcher.packs:
        where = "on the device" if packs.is_on_device else "in pinned host memory"
        batches = f"Batches are collated from {packs.data.nbytes / 1e6:,.1f} MB of packs {where}."
    else:
        batches = f"Batches are built on the host, since {why_host}."
    if fast.records:
        return f"{batches} The whole step is replayed as a CUDA graph."
    if fast.replays:
        return f"{batches} The gradient is replayed as a CUDA graph."
    return f"{batches} Steps run {'compiled' if fast.compiled else 'eagerly'}, since {why_eager}."
