"""The work of our trainer's epoch, as a plain PyG loop."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.loader import DataLoader

from ngnn import ragged
from ngnn.engine.evaluation import eval_batch_size
from ngnn.engine.norm_statistics import SAMPLE_SIZE
from ngnn.engine.objective import Objective, count_outputs
from ngnn.runtime.runtime import derive_seed
from ngnn.scoring.held_out import HeldOut
from ngnn.training.fold_setup import FoldSetup
from ngnn.training.trainer import draw_batches, epoch_order
from scripts.baseline.central_marks import marked_bags
from scripts.baseline.ego_pairs import pair_bags
from scripts.baseline.models import in_plain_pyg
from scripts.baseline.subgraphs import ego_bags


def extract(setup: FoldSetup) -> list[Any]:
    """Return each graph's subgraphs as one PyG graph."""
    graphs, config = setup.dataset.graphs, setup.config
    extraction = setup.builder.extraction(setup.summary)
    policy = extraction.policy
    if policy.picks_roots:
        return marked_bags(graphs, policy, config.encoder.encodings[0].size)
    if policy.paired:
        return pair_bags(graphs, policy.settings.hops)
    return ego_bags(graphs, policy.settings.hops, extraction.aligned, bool(config.policy.distances))


class PlainTrainer:
    """Trains fold 0 from the weights, and on the batches, that our trainer does."""

    def __init__(self, setup: FoldSetup, bags: list[Any]) -> None:
        config, dataset, split = setup.config, setup.dataset, setup.splits[0]
        self.config, self.runtime, self.bags, self.ids = config, setup.runtime, bags, split.train
        torch.manual_seed(derive_seed(config.seed, 0))
        num_outputs = count_outputs(dataset.targets, config.train)
        ours = self.runtime.place(setup.builder.model(setup.summary, num_outputs))
        self.model = in_plain_pyg(ours).to(self.runtime.device)
        self.optimizer = torch.optim.Adam(self.model.parameters(), config.train.lr)
        self.objective = Objective.fit(dataset.targets, config.train, dataset.y[self.ids])
        self.labels = self.objective.labels(dataset.y).to(self.runtime.device, self.runtime.dtype)
        self.held_out = HeldOut(dataset, split, self.objective)
        self.valid_losses: list[float] = []
        self.kept: dict[str, list[Any]] | None = None
        """Once this is a dictionary, each pass repeats its batches, which stay on the device."""

    def train(self) -> Tensor:
        """Take one epoch's steps, and return their mean loss."""
        settings, epoch = self.config.train, len(self.valid_losses) if self.kept is None else 0
        order = draw_batches(self.ids, settings, epoch_order(self.config.seed, 0, epoch))
        # Indexing in each step would make the host wait for a GPU.
        labels = self.labels[np.concatenate(order)].split([len(ids) for ids in order])
        total = self.labels.new_zeros(())
        self.model.train()
        for batch, y in zip(self._batches("train", order), labels, strict=True):
            self.optimizer.zero_grad()
            with self.runtime.autocast():
                loss = self.objective.loss(self.model(batch), y)
            with self.runtime.products():
                loss.backward()
            if settings.clip:
                nn.utils.clip_grad_norm_(self.model.parameters(), settings.clip)
            self.optimizer.step()
            total.add_(loss.detach(), alpha=len(y))
        return total / sum(map(len, order))

    def review(self) -> None:
        """Estimate the norms' statistics, score the held-out graphs, and keep the best weights."""
        settings = self.config.train
        norms = [module for module in self.model.modules() if isinstance(module, nn.BatchNorm1d)]
        if norms and settings.norm_statistics == "reestimated":
            self.model.eval()
            for norm in norms:
                norm.train().momentum = 1.0
            sample = np.random.default_rng(self.config.seed).permutation(self.ids)[:SAMPLE_SIZE]
            self._outputs(self._batches("norms", [sample]))
        self.model.eval()
        size = eval_batch_size(settings)
        outputs = self._outputs(self._batches("held out", ragged.batched(self.held_out.ids, size)))
        self.valid_losses.append(self.held_out.score(outputs[None].cpu().double().numpy())[0])
        if self.valid_losses[-1] == min(self.valid_losses):
            self.best_weights = deepcopy(self.model.state_dict())

    def predict(self) -> Tensor:
        self.model.eval()
        order = ragged.batched(self.ids, self.config.train.batch_size)
        return self._outputs(self._batches("all", order))

    @torch.no_grad()
    def _outputs(self, batches: Iterable[Any]) -> Tensor:
        with self.runtime.autocast():
            return torch.cat([self.model(batch) for batch in batches])

    def _batches(self, name: str, order: Sequence[np.ndarray]) -> Iterable[Any]:
        if self.kept is not None and name in self.kept:
            return self.kept[name]
        loader = DataLoader(self.bags, batch_sampler=[ids.tolist() for ids in order])
        batches = (batch.to(self.runtime.device) for batch in loader)
        return batches if self.kept is None else self.kept.setdefault(name, list(batches))
