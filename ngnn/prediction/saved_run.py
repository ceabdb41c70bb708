"""Rebuilds a trained run's model from its folder."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from ngnn.config import choices
from ngnn.config.model_builder import ModelBuilder
from ngnn.data import Dataset, loading, transforms
from ngnn.data.dataset import Split
from ngnn.data.graphs import Graphs
from ngnn.data.links.examples import Sizing
from ngnn.data.tabular import stored_tables
from ngnn.engine import ensembles, residence
from ngnn.engine.evaluation import Batches
from ngnn.engine.objective import Objective, Scale, count_outputs
from ngnn.engine.preparation import prepare
from ngnn.errors import UserError
from ngnn.nn import Scheme
from ngnn.runs import checkpoints, network_file, sources, stored_folds
from ngnn.runs.folder import RunFolder
from ngnn.runtime.runtime import Runtime
from ngnn.settings.root import Config
from ngnn.settings.training import PredictSettings

log = logging.getLogger(__name__)


class SavedRun:
    """Opens a finished run, and builds the one model that each of its checkpoints is loaded into.

    For a run on links, each fold has its own model, so call `of_fold` first.

    Args:
        path: The run's folder.
        settings: The `predict` settings.
        runtime: The device to predict on. The precision is the run's own.
        memory_gb: A memory budget to use instead of the one that the run trained with.
    """

    def __init__(
        self,
        path: Path,
        settings: PredictSettings,
        runtime: Runtime,
        memory_gb: float | None = None,
    ) -> None:
        self.folder, self.settings = RunFolder(path), settings
        self.manifest = self.folder.manifest()
        self.record = self.folder.finished_record()
        try:
            self.config = Config.model_validate(self.manifest.config)
            self.refuse_untrusted(choices.foreign_targets(self.config))
            self.config = choices.completed(self.config)
        except ValidationError as error:
            key = ".".join(map(str, error.errors()[0]["loc"]))
            raise UserError(
                f"The run in {path} has a setting, {key}, that this version of ngnn cannot read. "
                "Use the version that trained it."
            ) from None
        if memory_gb:
            engine = self.config.engine.model_copy(update={"memory_gb": memory_gb})
            self.config = self.config.model_copy(update={"engine": engine})
        self.builder = ModelBuilder(self.config)
        self.runtime = replace(runtime, precision=self.config.precision)
        trained_with = self.manifest.job.settings["code.source"]
        if trained_with and trained_with != sources.digest(self.config):
            log.warning(
                f"The code of your own classes has changed since {path} was trained, so its "
                "weights may no longer mean what they did. Train again, or restore the code."
            )
        if self.config.dataset.level != "link":  # each fold of a run on links has its own model
            self.model = self._build_model()

    @property
    def folds(self) -> list[int]:
        return [run.fold for run in self.record.runs]

    def _build_model(self) -> Scheme:
        num_outputs = count_outputs(self.manifest.targets, self.config.train)
        return self.runtime.place(self.builder.model(self.manifest.summary, num_outputs))

    def sizing(self, fold: int) -> Sizing:
        """Return the subgraph settings and model size of one fold of a run on links."""
        return Sizing.model_validate_json(self.selected(fold)["sizing"])

    def of_fold(self, fold: int) -> SavedRun:
        """Return this run with a `model` that fits this fold's checkpoints."""
        if self.config.dataset.level != "link":
            return self
        saved = copy(self)
        saved.manifest = self.manifest.model_copy(update={"summary": self.sizing(fold).summary})
        saved.model = saved._build_model()
        return saved

    def refuse_untrusted(self, classes: list[str]) -> None:
        if classes and not self.settings.trust:
            raise UserError(
                f"The run in {self.folder.path} needs {', '.join(classes)}, which is not part of "
                "ngnn. Building it runs its code; allow that with predict.trust=true."
            )

    def members(self, fold: int) -> list[Path]:
        """Return the paths of the checkpoints that a fold predicts with."""
        files = self.folder.fold(fold)
        epochs = next(len(run.train_loss) for run in self.record.runs if run.fold == fold)
        kept = files.members(self.config.train.ensemble_every, epochs)
        if self.settings.members == "ensemble" and not kept:
            raise UserError(
                f"The run in {self.folder.path} kept no ensemble checkpoints. "
                "Train with train.ensemble_every=N, or use predict.members=selected."
            )
        return kept if kept and self.settings.members != "selected" else [files.selected]

    def dataset(
        self, data_dir: Path, cache_dir: Path, path: Path | None = None, nodes: Path | None = None
    ) -> Dataset:
        """Read the training data again. Give `path` and `nodes` if those files have moved."""
        settings, manifest = self.config.dataset, self.manifest
        if settings.level == "link":
            return replace(network_file.read(self.folder), metric=manifest.metric)
        self.refuse_untrusted([settings.target] if settings.target else [])
        if not self.settings.trust:
            transforms.refuse_foreign(settings.transforms)
        moved = {key: file for key, file in (("path", path), ("nodes", nodes)) if file}
        settings = settings.model_copy(update=moved)
        dataset = loading.load_as_trained(
            settings, data_dir, cache_dir, manifest.targets, manifest.encoding
        )
        if settings.reader == "pyg" and dataset.fingerprint != self.record.dataset.fingerprint:
            dataset = replace(dataset, given_split=None)  # before 0.3.0, only node masks were read
        if dataset.fingerprint != self.record.dataset.fingerprint:
            misread = (
                " If it is the original, then the version of ngnn that trained the run read it "
                "otherwise, as the changelog explains. Train the run again, into a new folder."
            )
            raise UserError(
                f"{settings.path or dataset.name} is not the data that {self.folder.path} trained "
                "on. Name the original with dataset.path or data_dir."
                + misread
                * stored_tables.is_old(manifest.encoding)
            )
        return replace(dataset, metric=manifest.metric)

    def splits(self, dataset: Dataset) -> list[Split]:
        """Return the folds that the run trained on."""
        settings = self.record.settings
        # Before 0.3.0, scaffold folds varied with the libraries' versions.
        varies = settings.get("split.kind") == "scaffold" and "split.scaffolds" not in settings
        if varies and not all(self.folder.fold(fold).held_out_if_intact() for fold in self.folds):
            raise UserError(
                f"The run in {self.folder.path} did not store which molecules its folds held out, "
                "so it cannot be scored again. It still predicts; train it again for an ensemble."
            )
        return stored_folds.every_fold(self.folder, dataset, self.config.split)

    def batches(self, graphs: Graphs, ids: np.ndarray, cache_dir: Path | None = None) -> Batches:
        config, runtime, summary = self.config, self.runtime, self.manifest.summary
        _, batcher = prepare(
            self.builder, self.model, graphs, summary, runtime.placement, cache_dir
        )
        batcher, recorder = residence.for_prediction(
            self.builder, self.model, batcher, ids, cache_dir
        )
        return Batches(batcher, ids, config.train, config.seed, runtime, recorder)

    def outputs(self, paths: list[Path], batches: Batches) -> Iterator[np.ndarray]:
        return ensembles.outputs_of(map(checkpoints.load_finished, paths), self.model, batches)

    def objective(self, fold: int) -> Objective:
        scale = Scale(**self.selected(fold)["scale"])
        return Objective(self.manifest.targets, self.config.train, scale)

    def selected(self, fold: int) -> dict[str, Any]:
        return checkpoints.load_finished(self.folder.fold(fold).selected)


def open_runs(config: Config) -> list[SavedRun]:
    """Open the runs that `checkpoint` names, and raise unless they have the same targets."""
    if not config.checkpoint:
        raise UserError(
            f"task={config.task} needs checkpoint=RUN, the folder of a trained run, "
            "or checkpoint=[RUN1,RUN2] for several."
        )
    paths = config.checkpoint if isinstance(config.checkpoint, list) else [config.checkpoint]
    runtime = Runtime.start(config.device, config.precision)
    runs = [
        SavedRun(path, config.predict, runtime, config.engine.memory_gb)
        for path in dict.fromkeys(paths)
    ]
    for run in runs:
        same_level = run.config.dataset.level == runs[0].config.dataset.level
        if run.manifest.targets != runs[0].manifest.targets or not same_level:
            raise UserError(
                f"{run.folder.path} and {runs[0].folder.path} predict different targets or "
                "classes, or fit them on different scales, so they cannot be averaged. Name runs "
                "that trained on the same labels with the same dataset.scale."
            )
    return runs
