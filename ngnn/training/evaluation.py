"""Running a model over the same graphs again and again."""

import gc
from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from ngnn import ragged
from ngnn.config.training import TrainSettings
from ngnn.nn import Scheme
from ngnn.nn.batcher import Batcher
from ngnn.ops.bag import Bag, Pieces
from ngnn.training.runtime import Runtime, derive_seed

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
        self.size = settings.eval_batch_size or 4 * settings.batch_size
        self.kept: dict[tuple[int, int], Bag | Pieces] = {}
        self.room = KEPT_BYTES

    @torch.no_grad()
    def run(self, model: nn.Module, field: str = "prediction") -> np.ndarray:
        """A field of the model's output, `[votes, graphs, width]`."""
        model.eval()
        with self.runtime.autocast():
            pieces = {place: getattr(model(bag), field) for place, bag in self._bags()}
        team = self.runtime.team
        # The leader always has a batch, even if others have none.
        width = team.from_leader(pieces[0, 0].shape[1] if team.leads else 0)
        shape = (self.batcher.votes, len(self.ids), width)
        outputs = torch.zeros(shape, dtype=self.runtime.dtype, device=self.runtime.device)
        for (vote, start), piece in pieces.items():
            outputs[vote, start : start + self.size] = piece
        return team.sum(outputs).cpu().double().numpy()

    @torch.no_grad()
    def embed_nodes(self, model: Scheme) -> np.ndarray:
        """One row for each node of the graphs, in order."""
        model.eval()
        pieces = []
        for ids in ragged.batched(self.ids, self.size):
            bag = self.batcher.batch(ids, training=False, seed=self.seed, share=False)
            with self.runtime.autocast():
                pieces.append(model.embed_nodes(bag).float().cpu())
        return torch.cat(pieces).numpy()

    def _bags(self) -> Iterator[tuple[tuple[int, int], Bag | Pieces]]:
        """This process's share of the batches. As many as fit are kept for the next pass."""
        team = self.runtime.team
        for vote in range(self.batcher.votes):
            for start in range(0, len(self.ids), self.size)[team.rank :: team.size]:
                if (place := (vote, start)) in self.kept:
                    yield place, self.kept[place]
                    continue
                ids = self.ids[start : start + self.size]
                bag = self.batcher.batch(ids, training=False, seed=derive_seed(self.seed, *place))
                yield place, bag
                if self.room > 0:  # measured only now, since a bag builds its parts when used
                    self.room -= _array_bytes(bag)
                    if self.room > 0:
                        self.kept[place] = bag


def _array_bytes(root: object) -> int:
    """The size of the arrays and tensors that an object holds, however deeply."""
    total, seen, pending = 0, set(), [root]
    while pending:
        item = pending.pop()
        if isinstance(item, np.ndarray | torch.Tensor) and id(item) not in seen:
            total += item.nbytes
        elif id(item) not in seen and not callable(item):
            pending += gc.get_referents(item)
        seen.add(id(item))
    return total
