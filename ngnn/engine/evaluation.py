"""Running a model over the same graphs again and again."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from ngnn import ragged
from ngnn.batch import trees
from ngnn.batch.batcher import Batcher
from ngnn.batch.pieces import Pieces
from ngnn.nn import Scheme
from ngnn.ops import Bag
from ngnn.runtime.runtime import Runtime, derive_seed
from ngnn.settings.training import TrainSettings

KEPT_BYTES = 512 * 2**20


class Batches:
    """Evaluation batches. Random bags are drawn once for each vote, the same on every pass."""

    def __init__(
        self,
        batcher: Batcher,
        ids: np.ndarray,
        settings: TrainSettings,
        seed: int,
        runtime: Runtime,
    ) -> None:
        self.batcher, self.ids, self.seed, self.runtime = batcher, ids, seed, runtime
        self.size = batcher.examples_in(settings.eval_batch_size or 4 * settings.batch_size)
        self.kept: dict[tuple[int, int], Bag | Pieces] = {}
        self.room = KEPT_BYTES

    @torch.no_grad()
    def run(self, model: nn.Module, field: str = "prediction") -> np.ndarray:
        """A field of the model's output, `[votes, graphs, width]`."""
        model.eval()
        with self.runtime.autocast():
            pieces = {place: getattr(model(bag), field) for place, bag in self._bags()}
        processes = self.runtime.processes
        # The leader always has a batch, even if others have none.
        width = processes.from_leader(pieces[0, 0].shape[1] if processes.leads else 0)
        shape = (self.batcher.votes, len(self.ids), width)
        outputs = torch.zeros(shape, dtype=self.runtime.dtype, device=self.runtime.device)
        for (vote, start), piece in pieces.items():
            outputs[vote, start : start + self.size] = piece
        return processes.sum(outputs).cpu().double().numpy()

    @torch.no_grad()
    def embed_nodes(self, model: Scheme) -> np.ndarray:
        """One row for each node of the graphs, in order."""
        model.eval()
        pieces, by_root = [], not self.batcher.store.extraction.policy.picks_roots
        for ids in ragged.batched(self.ids, self.size):
            bag = self.batcher.batch(ids, training=False, seed=self.seed, share=False)
            with self.runtime.autocast():
                pieces.append(model.embed_nodes(bag, by_root).float().cpu())
        return torch.cat(pieces).numpy()

    def _bags(self) -> Iterator[tuple[tuple[int, int], Bag | Pieces]]:
        """This process's share of the batches. As many as fit are kept for the next pass."""
        processes = self.runtime.processes
        for vote in range(self.batcher.votes):
            for start in range(0, len(self.ids), self.size)[processes.rank :: processes.size]:
                if (place := (vote, start)) in self.kept:
                    yield place, self.kept[place]
                    continue
                ids = self.ids[start : start + self.size]
                bag = self.batcher.batch(ids, training=False, seed=derive_seed(self.seed, *place))
                self.room -= sum(tensor.nbytes for tensor in trees.tensors(bag))
                if self.room > 0:
                    self.kept[place] = bag
                yield place, bag
