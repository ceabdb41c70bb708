"""The model that a command line describes, as a module for PyG data."""

import logging
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.data import Data

from ngnn import cli, ragged
from ngnn.batch.batcher import Batcher
from ngnn.batch.pieces import Pieces
from ngnn.batch.writer import Placement
from ngnn.config.composer import parse
from ngnn.config.model_builder import ModelBuilder
from ngnn.config.quoting import as_typed
from ngnn.data.garbage import collection_paused
from ngnn.data.graphs import Graphs
from ngnn.data.pyg_graphs import (
    LOOP_KEYS,
    graphs_of,
    is_graph,
    standardised,
    unread,
    unread_message,
)
from ngnn.engine import norm_statistics, sharing_check
from ngnn.engine.fast_paths import FastPaths, offer_kernels
from ngnn.errors import UserError
from ngnn.loop.gradients import LiveFeatures, has_gradient
from ngnn.loop.loaded_batch import LoadedBatch
from ngnn.loop.loader import BagLoader, draw_seed
from ngnn.loop.reading import PygReader, as_list
from ngnn.nn.schemes.base import Output
from ngnn.ops import Bag
from ngnn.runtime.distributed import Distributed
from ngnn.runtime.runtime import Runtime
from ngnn.settings.model import AXES
from ngnn.settings.root import Config, is_under
from ngnn.settings.training import TrainSettings

log = logging.getLogger(__name__)

MODEL_KEYS = (
    "experiment", *AXES, "encoder", "engine.share", "engine.memory_gb", "engine.piece_size",
    "engine.workers", "dataset.directed", "dataset.level", "cache_dir",
)  # fmt: skip


class SubgraphGNN(nn.Module):
    """The model that `ngnn dataset=pyg OVERRIDES` would train on these graphs.

    Args:
        dataset: PyG graphs. They decide the feature columns, so give all that the model will see.
        num_outputs: The width of a prediction.
        overrides: As on the command line, such as `"policy=ego_plus aggregation=dss"`.
        config_dir: A folder of your own options, as for `--config-dir`.
        parts: Your own classes, as `policy=`, `gnn=` or `aggregation=`.
    """

    @collection_paused()
    def __init__(
        self,
        dataset: Iterable[Data],
        num_outputs: int,
        overrides: str | Sequence[str] = (),
        config_dir: str | None = None,
        **parts: type,
    ) -> None:
        super().__init__()
        config = _config(overrides, config_dir, parts)
        items = standardised(as_list(dataset))
        self.reader, graphs = PygReader.fitted(items, config.dataset.directed)
        self.summary = graphs.summary
        self.builder = ModelBuilder(config).fitted(self.summary, num_outputs)
        self.scheme = self.builder.model(self.summary, num_outputs)
        self._design = config.model_dump_json(include={*AXES, "encoder", "dataset"}), self.reader
        self._checked_on: set[torch.device] = set()
        self._named: set[str] = set()
        self.name_unused(items)
        if self.summary.edges and not self.scheme.needs().reads.edges:
            log.warning(
                f"gnn={config.gnn.name} does not read edge features, so edge_attr, edge_weight and "
                "the edges' directions are unused. gnn=gine reads them."
            )

    def forward(self, batch: LoadedBatch | Data) -> Tensor:
        """A row for each graph, or with `dataset.level=node` for each node."""
        return self.outputs(batch).prediction

    def outputs(self, batch: LoadedBatch | Data) -> Output:
        """The `prediction`, and the `embedding` that the head made it from."""
        place = self.placement
        with _current(place.device):
            if not isinstance(batch, LoadedBatch):
                return self.scheme(self._new_bag(batch if is_graph(batch) else as_list(batch)))
            self._require_fit(batch.loader)
            self._mention(batch.added_names())
            changed = batch.has_changed()
            batch.loader.changed_in_training |= changed and self.training
            if changed or not all(map(batch.loader.is_current, batch.ids)):
                return self.scheme(self._new_bag(batch.whole(), batch.seed))
            return self.scheme(batch.bag(place, self.training))

    @contextmanager
    def evaluating(self, trained_on: BagLoader) -> Iterator[None]:
        """As `ngnn` evaluates: batch norm's statistics are estimated anew on training graphs."""
        self._require_fit(trained_on)
        if trained_on.changed_in_training:
            log.warning(
                "evaluating() estimates batch norm's statistics on the loader's graphs, without "
                "your changes to its batches. If you change the batches in evaluation too, use "
                "model.eval() instead, or a loader of the changed graphs."
            )
            trained_on.changed_in_training = False
        graphs = np.unique(np.fromiter(trained_on.ids, np.int64))
        if not all(map(trained_on.is_current, graphs)):
            trained_on = BagLoader(self, trained_on.dataset, cache=False)
        place, training = self.placement, self.training
        batcher, runtime = trained_on.batcher(place), Runtime(place.device, "", Distributed())
        sample = norm_statistics.sample_of(batcher, trained_on.examples(graphs), TrainSettings(), 0)
        try:
            with (
                torch.no_grad(),
                _current(place.device),
                norm_statistics.for_evaluation(self.scheme, sample, runtime),
            ):
                self.eval()
                yield
        finally:
            self.train(training)

    @property
    def placement(self) -> Placement:
        weight = next(self.parameters())
        return Placement(weight.device, weight.dtype)

    def batcher(
        self, graphs: Graphs, place: Placement, cache: bool, live: LiveFeatures | None = None
    ) -> Batcher:
        offer_kernels(place.device)
        folder = self.builder.config.cache_dir if cache else None
        batcher = self.builder.batcher(graphs, self.summary, self.scheme, place, folder)
        if live:  # only now, since a policy may pick its roots by the real features
            batcher.store.graphs = live.numbered(batcher.store.graphs)
        batcher.prepare(folder and self.builder.class_cache(folder))
        return batcher

    def examples(self, graphs: Graphs, ids: np.ndarray) -> np.ndarray:
        """Returns what gets a prediction: these graphs, or all their nodes."""
        of_nodes = self.builder.config.dataset.level == "node"
        return ragged.gather(graphs.node_ptr, ids)[1] if of_nodes else ids

    def name_unused(self, items: Iterable[Data]) -> None:
        """Warns, once for each, of the standardised graphs' attributes that are not read."""
        self._mention(unread(items))

    def check(self, batcher: Batcher, examples: np.ndarray) -> None:
        """As before training: a GPU's kernels, and what a part from outside says that it reads."""
        device = batcher.place.device
        if device in self._checked_on or batcher.place != self.placement:
            return
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.autocast(device.type, enabled=False),
            _current(device),
        ):
            FastPaths(batcher, self.builder.config.engine).check_kernels(self.scheme, examples)
            if not self.builder.ours:
                sharing_check.check_sharing(self.scheme, batcher, examples)
        self._checked_on.add(device)

    def _mention(self, names: Iterable[str]) -> None:
        if new := sorted(set(names) - LOOP_KEYS - self._named):
            log.warning(unread_message(new))
            self._named.update(new)

    def _new_bag(self, source: Data | list[Data], seed: int | None = None) -> Bag | Pieces:
        """Builds the bag of graphs that no loader has read, with the gradient of their features."""
        reader, place = self.reader, self.placement
        items = graphs_of(source, reader.weighted)
        self.name_unused(standardised([source]) if is_graph(source) else items)
        listed = reader.read(items)
        graphs, live = listed.graphs(reader.forms), None
        if has_gradient(items):
            live = LiveFeatures.of(items, listed, graphs, reader.forms, place)
        examples = self.examples(graphs, np.arange(len(graphs)))
        if live and place.device not in self._checked_on:  # the check needs the real features
            self.check(self.batcher(graphs, place, cache=False), examples)
        batcher = self.batcher(graphs, place, cache=False, live=live)
        self.check(batcher, examples)
        bag = batcher.batch(examples, self.training, draw_seed(batcher) if seed is None else seed)
        return live.put_into(bag) if live else bag

    def _require_fit(self, loader: BagLoader) -> None:
        if (loader.model._design, loader.model.summary) != (self._design, self.summary):
            raise UserError(
                "The loader was made for a model with other settings or graphs. "
                "Make one for this model: BagLoader(model, dataset)."
            )


def _current(device: torch.device) -> AbstractContextManager[object]:
    """Triton launches its kernels on the current GPU."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


def _config(
    overrides: str | Sequence[str], config_dir: str | None, parts: dict[str, type]
) -> Config:
    lines = shlex.split(overrides) if isinstance(overrides, str) else list(overrides)
    for axis, part in parts.items():
        if axis not in AXES or not isinstance(part, type):
            raise UserError(
                f"{axis}={part!r}: only {', '.join(AXES)} are keywords, and each takes a class. "
                'Options and settings go in the overrides, as in "policy=ego policy.hops=2".'
            )
        if "<locals>" in part.__qualname__:
            raise UserError(f"Define {part.__name__} at the top of a module or notebook.")
        lines += [f"{axis}._target_={part.__module__}.{part.__qualname__}"]
        lines += [f"{axis}.name={part.__name__}"]
    config = cli.compose(["dataset=pyg", *lines], config_dir)
    for line in lines:
        if not is_under(parse(as_typed(line)).key_or_group, MODEL_KEYS):
            raise UserError(
                f"{line} would have no effect: in your own loop, ngnn reads only "
                f"{', '.join(MODEL_KEYS)}. Leave it out."
            )
    if config.dataset.level == "link":
        raise UserError("dataset.level=link needs ngnn's own training; see ngnn.train.")
    return config
