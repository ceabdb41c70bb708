"""The batcher and the checks that a job's folds have in common, and each fold's new trainer."""

import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch

from ngnn.config.model_builder import ModelBuilder
from ngnn.data.dataset import Dataset, Split
from ngnn.data.graphs import Summary
from ngnn.data.naming import graph_name
from ngnn.engine import residence
from ngnn.engine.fast_paths import FastPaths
from ngnn.engine.objective import Objective, count_outputs
from ngnn.engine.preparation import prepare
from ngnn.nn import Scheme
from ngnn.nn.encoder import Encoder
from ngnn.runs.records import FoldStart
from ngnn.runtime import allocations
from ngnn.runtime.distributed import Distributed
from ngnn.runtime.runtime import Runtime, derive_seed
from ngnn.scoring.held_out import HeldOut, held_out_ids, training_ids
from ngnn.settings.data import metric_function
from ngnn.settings.root import Config, is_under
from ngnn.training import freezing
from ngnn.training.path_choice import PathChoice
from ngnn.training.trainer import Trainer
from ngnn.training.warm_start import WarmStart
from ngnn.training.workload import Workload


@dataclass(eq=False)
class FoldSetup:
    """Sets up training for the folds that use the same graphs.

    Creating it is cheap. The costly stages are `extract` and then `choose_paths`. Each runs once,
    at its first call, so a job with nothing left to train runs neither.
    """

    config: Config
    dataset: Dataset
    splits: Mapping[int, Split]
    builder: ModelBuilder
    summary: Summary
    """The feature columns and statistics of the graphs that the model is sized for."""
    runtime: Runtime
    num_folds: int
    """The number of folds in the whole split, including those that this job does not run."""
    preprocess_seconds: float = 0.0
    every_split: Sequence[Split] = ()
    """The splits of all folds, including those that this job does not run."""
    warm_start: WarmStart | None = None
    starts: dict[int, FoldStart] = field(default_factory=dict, init=False)
    """What each fold that has a trainer took from the run that `train.init` names."""
    _workload: Workload | None = field(default=None, init=False)
    _fast: FastPaths | None = field(default=None, init=False)

    def extract(self) -> Workload:
        """Build the batcher and find the copy classes. Return the `Workload` that holds it."""
        if self._workload:
            return self._workload
        config, model, start = self.config, self._new_model(0), time.perf_counter()
        builder = ModelBuilder(allocations.within(self.builder.config))
        place = self.runtime.placement
        _, batcher = prepare(
            builder, model, self.dataset.graphs, self.summary, place, config.cache_dir
        )
        batcher.name_of = partial(graph_name, config.dataset, self.dataset)
        cache_dir = self.builder.class_cache(config.cache_dir)
        batcher.store.restrict(self._used_graphs(), cache_dir)
        if not residence.should_pack(config.engine, batcher):  # packs need no cached classes
            batcher.prepare(cache_dir)
        self.preprocess_seconds += time.perf_counter() - start
        self._workload = Workload(config, batcher, self.num_folds)
        return self._workload

    def choose_paths(self) -> FastPaths:
        """Return the fastest way to take a step, among those that pass their checks."""
        if self._fast:
            return self._fast
        # Bfloat16 and TF32 round too coarsely for the checks.
        precision = "float64" if self.runtime.precision == "float64" else "float32"
        alone, train = Runtime(self.runtime.device, precision, Distributed()), self.config.train
        choice = PathChoice(
            self.builder,
            self._new_model(0),
            self.extract().batcher,
            self.runtime,
            {fold: training_ids(self.dataset, s, train) for fold, s in self.splits.items()},
            partial(self._trainer, min(self.splits), runtime=alone),
        )
        self._fast = choice.choose(self._used_examples(self.splits.values()))
        self.preprocess_seconds += choice.preprocess_seconds
        return self._fast

    def new_trainer(self, fold: int) -> Trainer:
        fast = self.choose_paths()  # first, since the checks reseed torch's generator
        model = self._new_model(fold)
        taken = self._load_start(fold, model).taken if self.warm_start else []
        return self._trainer(fold, model, fast, self.runtime, taken)

    def check_start(self) -> None:
        """Raise `UserError` if `train.freeze` or `train.init` does not fit the model."""
        model = self._new_model(fold := min(self.splits))
        if self.warm_start:
            self._load_start(fold, model)

    def check_scoring(self) -> None:
        """Raise `UserError` if the loss or a user's metric does not suit the labels."""
        config, dataset, split = self.config, self.dataset, self.splits[min(self.splits)]
        y = dataset.y[split.train]
        objective = Objective.fit(dataset.targets, config.train, y)
        with warnings.catch_warnings(action="ignore"):  # they would be about made-up outputs
            objective.with_loss(config.loss, y, torch.device("cpu"), torch.float64)
            if metric_function(dataset.metric):
                held_out = HeldOut(dataset, split, objective)
                held_out.all_scores(np.zeros((1, len(held_out.ids), sum(objective.widths))))

    def _load_start(self, fold: int, model: Scheme) -> FoldStart:
        assert self.warm_start is not None
        outputs = count_outputs(self.dataset.targets, self.config.train)
        self.starts[fold] = self.warm_start.load(
            fold, model, self.summary, lambda sized, more: self.builder.model(sized, outputs + more)
        )
        return self.starts[fold]

    def _trainer(
        self, fold: int, model: Scheme, fast: FastPaths, runtime: Runtime, taken: Sequence[str] = ()
    ) -> Trainer:
        """Build a trainer, and fit the scales of the inputs, unless they are in a `taken` part."""
        kept = {module for name, module in model.named_modules() if is_under(name, taken)}
        trainer = Trainer(self.config, self.dataset, self.splits[fold], fold, model, fast, runtime)
        scale, descriptors = model.descriptor_scale, self.dataset.graphs.descriptors
        if scale and scale not in kept and descriptors is not None:
            scale.fit(torch.from_numpy(descriptors[trainer.train_ids]))
        for encoder in model.modules():
            if isinstance(encoder, Encoder) and encoder.scale and encoder.scale not in kept:
                encoder.fit(torch.from_numpy(self.dataset.node_values(trainer.train_ids)))
        return trainer

    def _new_model(self, fold: int) -> Scheme:
        torch.manual_seed(derive_seed(self.config.seed, fold))
        num_outputs = count_outputs(self.dataset.targets, self.config.train)
        model = self.runtime.place(self.builder.model(self.summary, num_outputs))
        freezing.freeze(model, self.config.train.freeze)
        return model

    def _used_graphs(self) -> np.ndarray:
        """Return the graphs that any fold of the whole split uses.

        They decide the order of the classes, and so the order of sums. That order must not depend
        on which folds this job runs.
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
        """Return the examples of these splits. Without a limit, return all, to reuse caches."""
        train = self.config.train
        if not (train.limit or train.eval_limit):
            return np.arange(len(self.dataset.y))
        parts = []
        for split in splits:
            parts.append(training_ids(self.dataset, split, train))
            parts += held_out_ids(self.dataset, split, train)
        return np.unique(np.concatenate(parts))
