"""Evaluates a model on a fixed set of examples, reusing their batches from pass to pass."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from ngnn import ragged
from ngnn.batch import trees
from ngnn.batch.batcher import Batcher
from ngnn.batch.collation import PackedBatch
from ngnn.batch.pieces import Pieces
from ngnn.engine.replay import Recorded, Recorder
from ngnn.nn import Scheme
from ngnn.ops import Bag
from ngnn.runtime.runtime import Runtime, derive_seed
from ngnn.settings.training import TrainSettings

KEPT_BYTES = 512 * 2**20
MOST_RECORDED_BATCHES = 1024
"""Longer passes are not recorded, since one CUDA graph would hold the kernels of every batch."""


def eval_batch_size(settings: TrainSettings) -> int:
    return settings.eval_batch_size or 4 * settings.batch_size


class FixedBatches:
    """Yields the same evaluation batches on every pass. `steps` has each one's ids and seed.

    It keeps as many as fit in `KEPT_BYTES`, and collates or builds the others again.
    """

    def __init__(self, batcher: Batcher, steps: Sequence[tuple[np.ndarray, int]]) -> None:
        self.batcher, self.steps, self.room = batcher, steps, KEPT_BYTES
        self._kept: dict[int, Bag | Pieces | PackedBatch] = {}

    def __iter__(self) -> Iterator[Bag | Pieces]:
        for number, (ids, seed) in enumerate(self.steps):
            if (kept := self._kept.get(number)) is not None:
                yield kept.collate() if isinstance(kept, PackedBatch) else kept
                continue
            bag, packs = self.batcher.batch(ids, training=False, seed=seed), self.batcher.packs
            self.room -= sum(tensor.nbytes for tensor in trees.tensors(bag))
            if self.room > 0:
                self._kept[number] = bag
            elif packs and packs.is_on_device and self.batcher.collates(ids, training=False):
                self._kept[number] = PackedBatch.of(packs, ids)
            yield bag

    def can_record(self) -> bool:
        """Return whether the next pass runs without the host, so that it can be recorded."""
        whole = sum(not isinstance(kept, Pieces) for kept in self._kept.values())
        return whole == len(self.steps) <= MOST_RECORDED_BATCHES


class Batches:
    """Runs a model on fixed examples. With a sampled bag, each vote draws its own subgraphs.

    Args:
        batcher: Builds the batches.
        ids: The examples.
        settings: The training settings, for the batch size.
        seed: The seed for sampling subgraphs.
        runtime: The device, the precision, and the processes among which the batches are divided.
        recorder: If given, `run` records a model's second pass and replays it from then on.
    """

    def __init__(
        self,
        batcher: Batcher,
        ids: np.ndarray,
        settings: TrainSettings,
        seed: int,
        runtime: Runtime,
        recorder: Recorder | None = None,
    ) -> None:
        self.batcher, self.ids, self.seed, self.runtime = batcher, ids, seed, runtime
        self.size = batcher.examples_in(eval_batch_size(settings))
        self._recorder = recorder
        self._recorded: dict[tuple[nn.Module, str], Recorded[Tensor]] = {}
        self._places, steps, processes = [], [], runtime.processes
        for vote in range(batcher.votes):
            for start in range(0, len(ids), self.size)[processes.rank :: processes.size]:
                drawn_by, first = derive_seed(seed, vote, start), start
                for part in batcher.parts(ids[start : start + self.size]):
                    self._places.append((vote, slice(first, first := first + len(part))))
                    steps.append((part, drawn_by))
        self.bags = FixedBatches(batcher, steps)

    def run(self, model: nn.Module, field: str = "prediction") -> np.ndarray:
        """Return a field of the model's output, `[votes, examples, width]`."""
        if self._recorder is None:
            return self.on_device(model, field).cpu().double().numpy()
        if (model, field) not in self._recorded:
            whole_pass = partial(self.on_device, model, field)
            self._recorded[model, field] = Recorded(
                whole_pass, self._recorder, self.bags.can_record
            )
        with self._recorder.after_current_stream():
            return self._recorded[model, field]().cpu().double().numpy()

    @torch.no_grad()
    def on_device(self, model: nn.Module, field: str = "prediction") -> Tensor:
        """Return the same as `run`, but as a tensor on the device, without synchronising."""
        model.eval()
        with self.runtime.autocast():
            pieces = [getattr(model(bag), field) for bag in self.bags]
        processes = self.runtime.processes
        # The main process always has a batch, even if others have none.
        width = processes.from_main(pieces[0].shape[1] if processes.is_main else 0)
        shape = (self.batcher.votes, len(self.ids), width)
        outputs = torch.zeros(shape, dtype=self.runtime.dtype, device=self.runtime.device)
        for place, piece in zip(self._places, pieces, strict=True):
            outputs[place] = piece
        return processes.sum(outputs)

    @torch.no_grad()
    def embed_nodes(self, model: Scheme) -> np.ndarray:
        """Return `[nodes, width]` embeddings of all the graphs' nodes, in order."""
        model.eval()
        pieces, by_root = [], not self.batcher.store.extraction.policy.picks_roots
        for ids in ragged.batched(self.ids, self.size):
            bag = self.batcher.batch(ids, training=False, seed=self.seed, share=False)
            with self.runtime.autocast():
                pieces.append(model.embed_nodes(bag, by_root).float().cpu())
        return torch.cat(pieces).numpy()
