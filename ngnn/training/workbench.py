"""What the folds that train on the same graphs share, and how each one's trainer starts."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import torch

from ngnn.batch.batcher import Batcher
from ngnn.config.blueprint import Blueprint
from ngnn.data.dataset import Dataset, Split
from ngnn.data.graphs import Summary
from ngnn.data.naming import graph_name
from ngnn.engine.fast_paths import FastPaths, offer_kernels
from ngnn.engine.objective import output_widths
from ngnn.nn import Scheme
from ngnn.nn.encoder import Encoder
from ngnn.runtime import shares
from ngnn.runtime.runtime import Runtime, derive_seed
from ngnn.settings.root import Config
from ngnn.training import preflight
from ngnn.training.trainer import Trainer
from ngnn.training.workload import Workload


@dataclass(eq=False)
class Workbench:
    """Nothing is extracted or checked until it is needed."""

    config: Config
    dataset: Dataset
    splits: Mapping[int, Split]
    blueprint: Blueprint
    summary: Summary
    """Of the graphs that the model is sized for."""
    runtime: Runtime
    num_folds: int
    """Of the whole split, whichever are asked for."""
    preprocess_seconds: float = 0.0

    def new_trainer(self, fold: int) -> Trainer:
        fast = self._fast_paths  # before the model, whose seed its checks would move
        model, split = self._new_model(fold), self.splits[fold]
        trainer = Trainer(self.config, self.dataset, split, fold, model, fast, self.runtime)
        if model.descriptor_scale and (descriptors := self.dataset.graphs.descriptors) is not None:
            model.descriptor_scale.fit(torch.from_numpy(descriptors[trainer.train_ids]))
        for encoder in model.modules():
            if isinstance(encoder, Encoder) and encoder.scale:
                encoder.fit(torch.from_numpy(self.dataset.node_values(trainer.train_ids)))
        return trainer

    @cached_property
    def workload(self) -> Workload:
        return Workload(self.config, self._batcher, self.num_folds)

    def _new_model(self, fold: int) -> Scheme:
        torch.manual_seed(derive_seed(self.config.seed, fold))
        num_outputs = sum(output_widths(self.dataset.targets, self.config.train))
        return self.runtime.place(self.blueprint.model(self.summary, num_outputs))

    @cached_property
    def _batcher(self) -> Batcher:
        config, runtime, model = self.config, self.runtime, self._new_model(0)
        offer_kernels(runtime.device)
        start = time.perf_counter()
        batcher = Blueprint(shares.within(self.blueprint.config)).batcher(
            self.dataset.graphs, self.summary, model, runtime.placement, config.cache_dir
        )
        batcher.name_of = partial(graph_name, config.dataset, self.dataset)
        batcher.prepare(self.blueprint.class_cache(config.cache_dir))
        self.preprocess_seconds += time.perf_counter() - start
        return batcher

    @cached_property
    def _fast_paths(self) -> FastPaths:
        model, batcher = self._new_model(0), self._batcher
        return preflight.run(
            self.blueprint, self.dataset, self.splits, model, batcher, self.runtime
        )
