"""One training job: whichever of the requested folds its run still lacks."""

import logging
import time
from collections.abc import Callable
from contextlib import nullcontext
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
import torch

from ngnn.batch.batcher import Batcher
from ngnn.config.blueprint import Blueprint
from ngnn.data import splits, unseen
from ngnn.data.dataset import Dataset
from ngnn.data.links.examples import LinkExamples
from ngnn.data.links.network import Network
from ngnn.data.naming import graph_name
from ngnn.nn import Scheme
from ngnn.nn.encoder import Encoder
from ngnn.ops.cpu.process import keep_freed_memory
from ngnn.runs import checkpoints, identity, network_file, records
from ngnn.runs.folder import FoldFiles, Manifest, RunFolder
from ngnn.runs.held_out import TABLE_FILE, HeldOutAnswers
from ngnn.runs.training_set import TrainingSet
from ngnn.settings.root import Config
from ngnn.training import (
    baselines,
    ensembles,
    forest,
    held_out_table,
    link_table,
    pool,
    preflight,
    results,
    shares,
    workload,
)
from ngnn.training.fast_paths import FastPaths, offer_kernels
from ngnn.training.interruptions import ResumePoint
from ngnn.training.ledger import Ledger
from ngnn.training.objective import Objective, output_widths
from ngnn.training.progress import Progress
from ngnn.training.runtime import Runtime, derive_seed, threads
from ngnn.training.scoring import HeldOut, training_ids
from ngnn.training.shares import Share
from ngnn.training.tracking import RemoteTracker, Tracker
from ngnn.training.trainer import Trainer

T = TypeVar("T")

log = logging.getLogger(__name__)


class TrainingJob:
    """Only the leading process touches the folder. It passes what it reads on to the others."""

    def __init__(self, config: Config, dataset: Dataset, runtime: Runtime) -> None:
        self.config, self.dataset, self.runtime, self.processes = (
            config,
            dataset,
            runtime,
            runtime.processes,
        )
        self.num_outputs = sum(output_widths(dataset.targets, config.train))
        self.blueprint = Blueprint(config)
        if not isinstance(dataset, Network):
            self.blueprint = self.blueprint.fitted(dataset.graphs.summary, self.num_outputs)
        self.splits = splits.folds(dataset, config.split)
        self.folder = RunFolder(identity.run_folder(config, dataset.fingerprint))
        self.manifest = _manifest(config, self.blueprint.config, dataset)
        self.preprocess_seconds = self._extraction_seconds = 0.0

    def run(self) -> None:
        if self.processes.leads:
            self._open_folder()
            log.info(f"{self.manifest.job.method} on {self.dataset.name}, in {self.folder.path}")
            if (budget := self.config.gnn.parameters) and not isinstance(self.dataset, Network):
                log.info(f"gnn.width={self.blueprint.config.gnn.width} fits {budget:,} parameters")
        if missing := self.missing_folds():
            with Tracker(
                self.config, self.manifest.job, self.folder.path, self.processes.leads
            ) as wandb:
                self._train_side_by_side(missing, wandb)
                self.train(self.missing_folds(), wandb)
                if self.processes.leads:
                    self._open_folder()  # again, since a purge does not wait for a job to end
                    self._ledger.require_finished(self.splits)
                    wandb.log_record(self.folder.finished_record(), self.splits)
        elif self.processes.leads:
            log.info("Nothing is left to train.")
            if (label := self.folder.finished_record().budget) != self.config.budget:
                log.warning(f"The record keeps the label that it was made under: budget={label}")
        if self.processes.leads:
            self.folder.clear_failure()
            self._add_missing_forests()
            self._write_held_out()
            results.announce(self.folder.finished_record())

    def missing_folds(self) -> list[int]:
        return [fold for fold in sorted(self.splits) if not self._is_finished(fold)]

    def shares(self, tasks: int, folds: int) -> list[Share]:
        """For the workers of so many tasks, which hold so many folds like this job's in all."""
        if tasks < 2 or not workload.may_start_workers(self.config, self.runtime):
            return []
        graphs = training_ids(self.dataset, self.splits[min(self.splits)], self.config.train)
        return self._for_fold(min(self.splits))._workload.shares(tasks, folds, len(graphs))

    def train(self, folds: list[int], wandb: Tracker | RemoteTracker) -> None:
        """In this process, one after another."""
        for fold in folds:
            with (
                self.folder.hold(fold, self.manifest.job) if self.processes.leads else nullcontext()
            ):
                if not self._is_finished(fold):  # by another job, in the meantime
                    job = self._for_fold(fold)
                    with threads(job._workload.threads):
                        job._train_fold(fold, wandb)

    def _for_fold(self, fold: int) -> "TrainingJob":
        """In a network each fold hides other edges, and so has its own subgraphs and sizes."""
        if not isinstance(self.dataset, Network):
            return self
        job, config, start = copy(self), self.config, time.perf_counter()
        job.dataset = examples = LinkExamples.of(self.dataset, config.dataset, config.split, fold)
        job.splits = {fold: self.splits[fold]}
        job.manifest = self.manifest.model_copy(update={"summary": examples.sizing.summary})
        job.blueprint = self.blueprint.fitted(examples.sizing.summary, self.num_outputs)
        job._num_folds, job._extraction_seconds = self._num_folds, time.perf_counter() - start
        return job

    def _open_folder(self) -> None:
        self.manifest = self.folder.claim(self.manifest, self.splits)
        self._ledger.reconcile()
        if isinstance(self.dataset, Network):
            network_file.write(self.dataset, self.folder)
        self._keep_molecules()

    def _train_side_by_side(self, folds: list[int], wandb: Tracker) -> None:
        with self.folder.marking_failure(folds[0], self.manifest.job):
            offered = self.shares(len(folds), len(folds))
        if offered:
            log.info(f"Training {len(folds)} folds, {len(offered)} at a time")
            work = _FoldWork(
                self.config, self.dataset, self.runtime, self.manifest, self.preprocess_seconds
            )
            pool.run(work, folds, offered, listen=lambda epoch: wandb.log_epoch(*epoch))

    def _train_fold(self, fold: int, wandb: Tracker | RemoteTracker) -> None:
        files, trainer = self.folder.fold(fold), self._new_trainer(fold)
        self._from_ledger(Ledger.begin, fold)
        if state := self._from_ledger(Ledger.trained_state, fold):
            trainer.load_state_dict(trainer.state_dict() | state)
            self._finish_fold(trainer, files)
        else:
            self._resume(trainer, wandb)
            point = ResumePoint(files.resume, self.config.train.checkpoint_seconds)
            with point.written_if_stopped():
                self._run_epochs(trainer, files, point, wandb)
                self._finish_fold(trainer, files)
        if self.processes.leads:
            files.resume.unlink(missing_ok=True)

    def _resume(self, trainer: Trainer, wandb: Tracker | RemoteTracker) -> None:
        if state := self._from_ledger(Ledger.resumable_state, trainer.fold):
            trainer.load_state_dict(state)
            for epoch in range(1, trainer.epoch + 1):
                wandb.log_epoch(f"fold_{trainer.fold}", epoch, trainer.curves.at(epoch))
            if self.processes.leads:
                log.info(f"Fold {trainer.fold} resumes after epoch {trainer.epoch}")

    def _finish_fold(self, trainer: Trainer, files: FoldFiles) -> None:
        selected, ensemble = trainer.selected_outputs(), self._ensemble_outputs(trainer, files)
        run = trainer.result(selected)
        if ensemble is not None:
            _, run.valid_ensemble, run.test_ensemble = trainer.held_out.score(ensemble)
        if self.processes.leads:
            _answers(self.dataset, trainer.held_out, selected, ensemble).write(files.held_out)
            run.baselines = baselines.scores(
                self.config, self.dataset, trainer.train_ids, trainer.held_out
            )
            checkpoints.save(trainer.selected | self._about_data(trainer), files.selected)
            self._record(run, trainer)
            log.info(f"Fold {run.fold}, epoch {run.best_epoch}: {results.describe([run])}")

    def _about_data(self, trainer: Trainer) -> dict[str, object]:
        """What predicting needs besides the weights."""
        if isinstance(self.dataset, LinkExamples):
            return {"sizing": self.dataset.sizing.model_dump_json()}
        return {"categories": unseen.trained_on(self.dataset, trainer.train_ids)}

    def _run_epochs(
        self, trainer: Trainer, files: FoldFiles, point: ResumePoint, wandb: Tracker | RemoteTracker
    ) -> None:
        settings, leads, metric = self.config.train, self.processes.leads, self.dataset.metric
        label, every = f"Fold {trainer.fold}", settings.ensemble_every
        with Progress(label, trainer.epoch, settings.epochs, metric, leads) as progress:
            while not trainer.finished:
                lr = trainer.schedule.lr
                trainer.run_epoch(progress.advance)
                # Before the state, which would otherwise resume past a missing member.
                if leads and every and trainer.epoch % every == 0:
                    checkpoints.save(trainer.latest, files.member(trainer.epoch))
                if leads:
                    point.move_to(trainer.state_dict() | self._ledger.mark(trainer.fold))
                values = trainer.curves.at(trainer.epoch)
                progress.finish_epoch(trainer.epoch, values)
                wandb.log_epoch(f"fold_{trainer.fold}", trainer.epoch, values | {"lr": lr})

    def _ensemble_outputs(self, trainer: Trainer, files: FoldFiles) -> np.ndarray | None:
        paths = files.members(self.config.train.ensemble_every, trainer.epoch)
        if not paths:
            return None
        members = (
            self.processes.from_leader(checkpoints.load(path) if self.processes.leads else {})
            for path in paths
        )
        return ensembles.mean(ensembles.outputs_of(members, trainer.model, trainer.batches))

    def _keep_molecules(self) -> None:
        if self.dataset.smiles is not None:
            every_fold = splits.every_fold(self.dataset, self.config.split)
            ids = [training_ids(self.dataset, split, self.config.train) for split in every_fold]
            TrainingSet.of(self.dataset, ids).write(self.folder.path)

    def _add_missing_forests(self) -> None:
        """To the folds that finished under `dataset.baseline=false`."""
        config, dataset, record = self.config, self.dataset, self.folder.finished_record()
        for run in record.runs if forest.is_wanted(config) else ():
            if (split := self.splits.get(run.fold)) and not run.baselines:
                ids = training_ids(dataset, split, config.train)
                objective = Objective.fit(dataset.targets, config.train, dataset.y[ids])
                held_out = HeldOut(dataset, split, objective)
                run.baselines = baselines.scores(config, dataset, ids, held_out)
                self._ledger.enter(record.model_copy(update={"runs": [run]}))

    def _write_held_out(self) -> None:
        with self.folder.lock():
            others = self.folder.finished_folds() - self.splits.keys()
            lost = {fold for fold in others if not self._ledger.is_finished(fold)}
            folds = self.folder.held_out(without=lost)
            if isinstance(self.dataset, Network):
                link_table.write(
                    self.folder.path / TABLE_FILE, self.dataset, self.config.split, folds
                )
            elif folds:
                every_fold = splits.every_fold(self.dataset, self.config.split)
                held_out_table.write(self.folder.path / TABLE_FILE, self.dataset, every_fold, folds)

    def _record(self, run: records.Run, trainer: Trainer) -> None:
        new = records.Record(
            **dict(self.manifest.job),
            metric=self.dataset.metric,
            num_folds=self._num_folds,
            num_parameters=sum(p.numel() for p in trainer.model.parameters() if p.requires_grad),
            preprocess_seconds=self.preprocess_seconds,
            peak_memory_mb=self.runtime.peak_memory_mb(),
            throughput=trainer.graphs_per_epoch * trainer.epoch / sum(run.epoch_seconds),
            config=self.manifest.config,
            environment=self.runtime.describe() | trainer.fast.describe(),
            runs=[run],
        )
        self._ledger.enter(new)

    def _is_finished(self, fold: int) -> bool:
        return bool(self._from_ledger(Ledger.is_finished, fold))

    def _from_ledger(self, method: Callable[[Ledger, int], T], fold: int) -> T | None:
        return self.processes.from_leader(
            method(self._ledger, fold) if self.processes.leads else None
        )

    @property
    def _ledger(self) -> Ledger:
        return Ledger(self.folder, self.manifest.job, self.config.train)

    def _new_trainer(self, fold: int) -> Trainer:
        fast = self._fast_paths  # before the model, whose seed its checks would move
        model, split = self._new_model(fold), self.splits[fold]
        trainer = Trainer(self.config, self.dataset, split, fold, model, fast, self.runtime)
        if model.descriptor_scale and (descriptors := self.dataset.graphs.descriptors) is not None:
            model.descriptor_scale.fit(torch.from_numpy(descriptors[trainer.train_ids]))
        for encoder in model.modules():
            if isinstance(encoder, Encoder) and encoder.scale:
                encoder.fit(torch.from_numpy(self.dataset.node_values(trainer.train_ids)))
        return trainer

    def _new_model(self, fold: int) -> Scheme:
        torch.manual_seed(derive_seed(self.config.seed, fold))
        model = self.blueprint.model(self.manifest.summary, self.num_outputs)
        return self.runtime.place(model)

    @cached_property
    def _batcher(self) -> Batcher:
        graphs, runtime, model = self.dataset.graphs, self.runtime, self._new_model(0)
        offer_kernels(runtime.device)
        start = time.perf_counter() - self._extraction_seconds
        batcher = Blueprint(shares.within(self.blueprint.config)).batcher(
            graphs, self.manifest.summary, model, runtime.placement, self.config.cache_dir
        )
        batcher.name_of = partial(graph_name, self.config.dataset, self.dataset)
        batcher.prepare(self.blueprint.class_cache(self.config.cache_dir))
        self.preprocess_seconds = max(self.preprocess_seconds, time.perf_counter() - start)
        return batcher

    @cached_property
    def _workload(self) -> workload.Workload:
        return workload.Workload(self.config, self._batcher, self._num_folds)

    @cached_property
    def _fast_paths(self) -> FastPaths:
        model, batcher = self._new_model(0), self._batcher
        return preflight.run(
            self.blueprint, self.dataset, self.splits, model, batcher, self.runtime
        )

    @cached_property
    def _num_folds(self) -> int:
        return len(splits.every_fold(self.dataset, self.config.split))


@dataclass
class _FoldWork:
    """What a worker gets of a job."""

    config: Config
    dataset: Dataset
    runtime: Runtime
    manifest: Manifest
    preprocess_seconds: float

    def __call__(self, fold: int) -> None:
        self._job.train([fold], RemoteTracker())

    @cached_property
    def _job(self) -> TrainingJob:
        keep_freed_memory(self.config.engine.release_mb)
        job = TrainingJob(self.config, self.dataset, self.runtime)
        job.manifest, job.preprocess_seconds = self.manifest, self.preprocess_seconds
        return job


def _answers(
    dataset: Dataset, held_out: HeldOut, selected: np.ndarray, ensemble: np.ndarray | None
) -> HeldOutAnswers:
    rows, objective = np.arange(len(held_out.ids)), held_out.objective
    return HeldOutAnswers(
        ids=held_out.ids,
        valid=np.isin(rows, held_out.valid),
        test=np.isin(rows, held_out.test),
        y=held_out.y,
        bounds=dataset.bounds_of(held_out.ids),
        rows=None if dataset.rows is None else dataset.rows[held_out.ids],
        selected=objective.answers(selected.mean(axis=0)),
        ensemble=[] if ensemble is None else objective.answers(ensemble.mean(axis=0)),
    )


def _manifest(config: Config, fitted: Config, dataset: Dataset) -> Manifest:
    """`fitted` has the width that the model is built with."""
    return Manifest(
        job=records.Job(
            run_id=identity.run_id(config, dataset.fingerprint),
            method=Blueprint(config).method,
            experiment=config.experiment,
            budget=config.budget,
            settings=identity.settings(config),
            defaults=Blueprint(config).defaults,
            dataset=results.dataset_info(dataset),
        ),
        config=fitted.model_dump(mode="json", by_alias=True),
        summary=dataset.graphs.summary,
        targets=dataset.targets,
        metric=dataset.metric,
        encoding=dataset.encoding,
    )
