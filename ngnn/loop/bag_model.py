"""The part of `SubgraphGNN` that a `BagLoader` uses to build the model's batches."""

import logging
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import nn
from torch_geometric.data import Data

from ngnn import ragged
from ngnn.batch.batcher import Batcher
from ngnn.batch.writer import Placement
from ngnn.config.model_builder import ModelBuilder
from ngnn.data.graphs import Graphs
from ngnn.data.pyg_graphs import LOOP_KEYS, unread, unread_message
from ngnn.engine.fast_paths import FastPaths
from ngnn.engine.preparation import check_model, prepare
from ngnn.loop.gradients import LiveFeatures
from ngnn.loop.reading import PygReader
from ngnn.settings.model import AXES
from ngnn.settings.root import Config

log = logging.getLogger(__name__)


class BagModel(nn.Module):
    """Holds a scheme, and knows how to read PyG graphs and build their bags for it."""

    def __init__(self, config: Config, items: list[Data], num_outputs: int) -> None:
        super().__init__()
        self.reader, graphs = PygReader.fitted(items, config.dataset.directed)
        self.summary = graphs.summary
        self.builder = ModelBuilder(config).fitted(self.summary, num_outputs)
        self.scheme = self.builder.model(self.summary, num_outputs)
        self._design = config.model_dump_json(include={*AXES, "encoder", "dataset"}), self.reader
        self._checked_on: set[torch.device] = set()
        self._warned: set[str] = set()
        self.warn_unused(items)
        if self.summary.edges and not self.scheme.needs().reads.edges:
            log.warning(
                f"gnn={config.gnn.name} does not read edge features, so edge_attr, edge_weight and "
                "the edges' directions are unused. gnn=gine reads them."
            )

    @property
    def placement(self) -> Placement:
        weight = next(self.parameters())
        return Placement(weight.device, weight.dtype)

    def batcher(
        self, graphs: Graphs, place: Placement, cache: bool, live: LiveFeatures | None = None
    ) -> Batcher:
        folder = self.builder.config.cache_dir if cache else None
        _, batcher = prepare(self.builder, self.scheme, graphs, self.summary, place, folder)
        if live:  # only now, since a policy may pick its roots by the real features
            batcher.store.graphs = live.numbered(batcher.store.graphs)
        batcher.prepare(folder and self.builder.class_cache(folder))
        return batcher

    def examples(self, graphs: Graphs, ids: np.ndarray) -> np.ndarray:
        """Return the ids of what gets a prediction: these graphs, or all their nodes."""
        of_nodes = self.builder.config.dataset.level == "node"
        return ragged.gather(graphs.node_ptr, ids)[1] if of_nodes else ids

    def warn_unused(self, items: Iterable[Data]) -> None:
        """Warn once about each attribute of these standardised graphs that is not read."""
        self._warn_once(unread(items))

    def check(self, batcher: Batcher, examples: np.ndarray) -> None:
        """Check the kernels and users' own classes, once for each device."""
        device = batcher.place.device
        if device in self._checked_on or batcher.place != self.placement:
            return
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast(device.type, enabled=False),
            on_device(device),
        ):
            fast = FastPaths(batcher, self.builder.config.engine)
            check_model(self.builder, self.scheme, fast, examples)
        self._checked_on.add(device)

    def _warn_once(self, names: Iterable[str]) -> None:
        if new := sorted(set(names) - LOOP_KEYS - self._warned):
            log.warning(unread_message(new))
            self._warned.update(new)


def on_device(device: torch.device) -> AbstractContextManager[object]:
    """Make a GPU the current one, since Triton launches its kernels there."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()
