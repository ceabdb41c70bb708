"""A subgraph GNN as a torch module for PyG data, configured by command-line overrides."""

import logging
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from ngnn.batch.pieces import Pieces
from ngnn.config.composer import parse
from ngnn.config.quoting import as_typed
from ngnn.data.garbage import collection_paused
from ngnn.data.pyg_graphs import (
    graphs_of,
    is_graph,
    standardised,
)
from ngnn.engine import norm_statistics
from ngnn.errors import UserError
from ngnn.launch import checks
from ngnn.loop.bag_model import BagModel, on_device
from ngnn.loop.gradients import LiveFeatures, has_gradient
from ngnn.loop.loaded_batch import LoadedBatch
from ngnn.loop.loader import BagLoader, draw_seed
from ngnn.loop.reading import as_list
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


class SubgraphGNN(BagModel):
    """A subgraph GNN for your own training loop, built as `ngnn dataset=pyg` would build it.

    The overrides choose the subgraph policy, the base GNN and the aggregation scheme. The model is
    fastest on batches from a `BagLoader`. It also takes PyG's `Data` and `Batch`, whose subgraphs
    it then extracts at each call. Integer `x` and `edge_attr` are categories, and floating-point
    ones are real values.

    Args:
        dataset: The PyG graphs that decide the feature columns and their categories. Give all the
            graphs that the model will see, as in `train + valid + test`.
        num_outputs: The number of outputs for each graph or node.
        overrides: Settings as on the command line, in one string or as a list, such as
            `"policy=ego_plus aggregation=dss"`. Only settings of the model are accepted.
        config_dir: A folder with your own config options, as for `--config-dir`.
        **parts: Your own classes, as `policy=`, `gnn=` or `aggregation=`. They must be defined at
            the top level of a module or notebook.

    Shapes:
        input: `x` `[nodes, node_features]`, `edge_index` `[2, edges]`, and optionally `edge_attr`
            `[edges, edge_features]` and `edge_weight` `[edges]`.
        output: `[graphs, num_outputs]`, or `[nodes, num_outputs]` with `dataset.level=node`.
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
        config = _config(overrides, config_dir, parts)
        super().__init__(config, standardised(as_list(dataset)), num_outputs)

    def forward(self, batch: LoadedBatch | Data) -> Tensor:
        """Return the predictions for a batch.

        Args:
            batch: A batch from a `BagLoader`, or PyG's `Data` or `Batch`. Any changes that you have
                made to it are used, and real features get their gradients.

        Returns:
            The raw outputs, such as logits.

        Shapes:
            output: `[graphs, num_outputs]`, or `[nodes, num_outputs]` with `dataset.level=node`.
        """
        return self.outputs(batch).prediction

    def outputs(self, batch: LoadedBatch | Data) -> Output:
        """Return the predictions for a batch, together with the embeddings before the head.

        Args:
            batch: A batch from a `BagLoader`, or PyG's `Data` or `Batch`.

        Returns:
            A named tuple with the fields `prediction` and `embedding`. Both have a row for each
            graph, or for each node with `dataset.level=node`.

        Shapes:
            prediction: `[graphs, num_outputs]`.
            embedding: `[graphs, width]`, where the scheme decides the width.
        """
        place = self.placement
        with on_device(place.device):
            if not isinstance(batch, LoadedBatch):
                return self.scheme(self._new_bag(batch if is_graph(batch) else as_list(batch)))
            self._require_matching(batch.loader)
            self._warn_once(batch.added_names())
            changed = batch.has_changed()
            batch.loader.changed_in_training |= changed and self.training
            if changed or not all(map(batch.loader.is_current, batch.ids)):
                return self.scheme(self._new_bag(batch.whole(), batch.seed))
            return self.scheme(batch.bag(place, self.training))

    @contextmanager
    def evaluating(self, trained_on: BagLoader) -> Iterator[None]:
        """Evaluate within a `with` block as `ngnn` does, with fresh batch norm statistics.

        The block runs in evaluation mode and without gradients. Batch norm uses statistics that are
        estimated on a sample of the training graphs, instead of running averages. A `state_dict`
        saved within the block has those statistics. Afterwards, the mode and the running averages
        are restored.

        Args:
            trained_on: The loader of the training graphs. Changes that you make to its batches are
                not seen.

        Returns:
            A context manager.
        """
        self._require_matching(trained_on)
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
                on_device(place.device),
                norm_statistics.for_evaluation(self.scheme, sample, runtime),
            ):
                self.eval()
                yield
        finally:
            self.train(training)

    def _new_bag(self, source: Data | list[Data], seed: int | None = None) -> Bag | Pieces:
        """Build the bag of graphs that no loader has read, keeping their features' gradients."""
        reader, place = self.reader, self.placement
        items = graphs_of(source, reader.weighted)
        self.warn_unused(standardised([source]) if is_graph(source) else items)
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

    def _require_matching(self, loader: BagLoader) -> None:
        if (loader.model._design, loader.model.summary) != (self._design, self.summary):
            raise UserError(
                "The loader was made for a model with other settings or graphs. "
                "Make one for this model: BagLoader(model, dataset)."
            )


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
    config = checks.compose(["dataset=pyg", *lines], config_dir)
    for line in lines:
        if not is_under(parse(as_typed(line)).key_or_group, MODEL_KEYS):
            raise UserError(
                f"{line} would have no effect: in your own loop, ngnn reads only "
                f"{', '.join(MODEL_KEYS)}. Leave it out."
            )
    if config.dataset.level == "link":
        raise UserError("dataset.level=link needs ngnn's own training; see ngnn.train.")
    return config
