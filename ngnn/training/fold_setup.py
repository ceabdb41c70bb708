"""What the folds that train on the same graphs share, and how each one's trainer starts."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch

from ngnn.batch.batcher import Batcher
from ngnn.config.model_builder import ModelBuilder
from ngnn.data.dataset import Dataset, Split
from ngnn.data.graphs import Summary
from ngnn.data.naming import graph_name
from ngnn.engine import residence
from ngnn.engine.fast_paths import FastPaths, offer_kernels
from ngnn.engine.objective import output_widths
from ngnn.nn import Scheme
from ngnn.nn.encoder import Encoder
from ngnn.runtime import allocations
from ngnn.runtime.distributed import Distributed
from ngnn.runtime.runtime import Runtime, derive_seed
from ngnn.scoring.held_out import held_out_ids, training_ids
from ngnn.settings.root import Config
from ngnn.training.path_choice import PathChoice
from ngnn.training.trainer import Trainer
from ngnn.training.workload import Workload


@dataclass(eq=False)
class FoldSetup:
    """Nothing is extracted or checked until it is needed."""

    config: Config
    dataset: Dataset
    splits: Mapping[int, Split]
    builder: ModelBuilder
    summary: Summary
    """Of the graphs that the model is sized for."""
    runtime: Runtime
    num_folds: int
    """Of the whole split, whichever are asked for."""
    preprocess_seconds: float = 0.0
    every_split: Sequence[Split] = ()
    """The splits of all folds, whichever are asked for."""

    def new_trainer(self, fold: int) -> Trainer:
        fast = self.fast_paths  # before the model, whose seed its checks would move
        return self._trainer(fold, self._new_model(fold), fast, self.runtime)

    def _trainer(self, fold: int, model: Scheme, fast: FastPaths, runtime: Runtime) -> Trainer:
        trainer = Trainer(self.config, self.dataset, self.splits[fold], fold, model, fast, runtime)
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
        return self.runtime.place(self.builder.model(self.summary, num_outputs))

    @cached_property
    def _batcher(self) -> Batcher:
        config, runtime, model = self.config, self.runtime, self._new_model(0)
        offer_kernels(runtime.device)
        start = time.perf_counter()
        batcher = ModelBuilder(allocations.within(self.builder.config)).batcher(
            self.dataset.graphs, self.summary, model, runtime.placement, config.cache_dir
        )
        batcher.name_of = partial(graph_name, config.dataset, self.dataset)
        cache_dir = self.builder.class_cache(config.cache_dir)
        batcher.store.restrict(self._used_graphs(), cache_dir)
        if not residence.is_wanted(config.engine, batcher):  # packs need no cached classes
            batcher.prepare(cache_dir)
        self.preprocess_seconds += time.perf_counter() - start
        return batcher

    @cached_property
    def fast_paths(self) -> FastPaths:
        """The fastest way to take a step that passes its checks."""
        # Bfloat16 and TF32 round too coarsely for the checks.
        precision = "float64" if self.runtime.precision == "float64" else "float32"
        alone = Runtime(self.runtime.device, precision, Distributed())
        choice = PathChoice(
            self.builder,
            self._new_model(0),
            self._batcher,
            self.runtime,
            {
                fold: training_ids(self.dataset, s, self.config.train)
                for fold, s in self.splits.items()
            },
            partial(self._trainer, min(self.splits), runtime=alone),
        )
        fast = choice.choose(self._used_examples(self.splits.values()))
        self.preprocess_seconds += choice.preprocess_seconds
        return fast

    def _used_graphs(self) -> np.ndarray:
        """Return the graphs that any fold uses.

        They decide the order of the classes, and so of sums, which must not depend on the folds
        that this job happens to run.
        """
        graphs, level = self.dataset.graphs, self.config.dataset.level
        others = () if level == "link" else self.every_split  # a fold of links has its own graphs
        if not (self.config.train.limit or self.config.train.eval_limit):
            return np.arange(len(graphs))
        used = self._used_examples([*self.splits.values(), *others])
        if level == "node":
            return np.unique(np.searchsorted(graphs.node_ptr, used, side="right") - 1)
        return used

    def _used_examples(self, splits: Iterable[Split]) -> np.ndarray:
        """Return these splits' examples. Without a limit it is all, which other jobs can share."""
        train = self.config.train
        if not (train.limit or train.eval_limit):
            return np.arange(len(self.dataset.y))
        parts = []
        for split in splits:
            parts.append(training_ids(self.dataset, split, train))
            parts += held_out_ids(self.dataset, split, train)
        return np.unique(np.concatenate(parts))
