"""A training job, which trains the requested folds that its run folder does not have yet."""

import logging
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from filelock import Timeout

from ngnn.config.model_builder import ModelBuilder
from ngnn.data import splits
from ngnn.data.dataset import Dataset
from ngnn.data.links.examples import LinkExamples
from ngnn.data.links.network import Network
from ngnn.engine import replay
from ngnn.engine.interleaving import Turns, Work, run_alone, run_together
from ngnn.engine.objective import Objective, count_outputs
from ngnn.errors import UserError
from ngnn.ops.cpu.process import keep_freed_memory
from ngnn.runs import identity, network_file, records, stored_folds
from ngnn.runs.folder import Manifest, RunFolder
from ngnn.runs.held_out import TABLE_FILE
from ngnn.runs.training_set import TrainingSet
from ngnn.runtime import pool
from ngnn.runtime.allocations import Allocation
from ngnn.runtime.runtime import Runtime, threads
from ngnn.scoring import baselines, forest, held_out_table, link_table, results
from ngnn.scoring.held_out import HeldOut, training_ids
from ngnn.settings.data import metric_function
from ngnn.settings.loss import LossSettings
from ngnn.settings.root import Config
from ngnn.training import workload
from ngnn.training.fold_run import FoldRun
from ngnn.training.fold_setup import FoldSetup
from ngnn.training.repair import RunRepair
from ngnn.training.tracking import AnyTracker, RemoteTracker, Tracker
from ngnn.training.warm_start import WarmStart

log = logging.getLogger(__name__)


class TrainingJob:
    """Trains a config's missing folds, in this process or in workers, and writes the run's results.

    Under `torchrun`, only the main process uses the run's folder. It sends what it reads to the
    others.
    """

    def __init__(self, config: Config, dataset: Dataset, runtime: Runtime) -> None:
        self.config, self.dataset, self.runtime = config, dataset, runtime
        self.processes = runtime.processes
        self.num_outputs = count_outputs(dataset.targets, config.train)
        self.builder = ModelBuilder(config)
        if not isinstance(dataset, Network):
            self.builder = self.builder.fitted(dataset.graphs.summary, self.num_outputs)
        asked = splits.folds(dataset, config.split)
        self.folder = RunFolder(identity.run_folder(config, identity.data_key(config, dataset)))
        self.every_fold = stored_folds.every_fold(self.folder, dataset, config.split)
        self.splits = {fold: self.every_fold[fold] for fold in asked}
        self.manifest = _manifest(config, self.builder.config, dataset)
        self._link_setup: FoldSetup | None = None

    def begin(self) -> list[int]:
        """Claim the run's folder, and return the folds that are still to train."""
        self.splits = self.processes.from_main(self.splits)  # other ranks may not see the folder
        if self._warm_start:
            self._warm_start.require(self.splits)
        if self.config.train.init or self.config.train.freeze:
            self.setup_for(min(self.splits)).check_start()
        chosen_loss = self.config.loss != LossSettings() or self.config.train.class_weights
        if chosen_loss or metric_function(self.config.dataset.metric):
            self.setup_for(min(self.splits)).check_scoring()
        if self.processes.is_main:
            self._open_folder()
            log.info(f"{self.manifest.job.method} on {self.dataset.name}, in {self.folder.path}")
            if (limit := self.config.gnn.parameters) and not isinstance(self.dataset, Network):
                log.info(f"gnn.width={self.builder.config.gnn.width} fits {limit:,} parameters")
        return self.missing_folds()

    def tracker(self) -> Tracker:
        return Tracker(self.config, self.manifest.job, self.folder.path, self.processes.is_main)

    def run(self) -> None:
        if missing := self.begin():
            with self.tracker() as wandb:
                self._train_in_workers(missing, wandb)
                self.train(self.missing_folds(), wandb)
                if self.processes.is_main:
                    self._open_folder()  # again, in case files were deleted during training
                    self._repair.require_finished(self.splits)
                    wandb.log_record(self.folder.finished_record(), self.splits)
        elif self.processes.is_main:
            log.info("Nothing is left to train.")
            if (label := self.folder.finished_record().budget) != self.config.budget:
                log.warning(f"The finished run keeps its original label, budget={label}.")
        if self.processes.is_main:
            self.folder.clear_failure()
            self._add_missing_forests()
            self._write_held_out()
            results.announce(self.folder.finished_record())

    def missing_folds(self) -> list[int]:
        return [fold for fold in sorted(self.splits) if not self._is_finished(fold)]

    def plan_workers(self, tasks: int, folds: int) -> list[Allocation]:
        """Return each worker's threads, memory and GPU, or no worker to run in this process.

        `tasks` folds or jobs can be handed out. In all they train `folds` folds like this job's.
        """
        if tasks < 2 or not workload.may_start_workers(self.config, self.runtime):
            return []
        graphs = training_ids(self.dataset, self.splits[min(self.splits)], self.config.train)
        return self.setup_for(min(self.splits)).extract().plan_workers(tasks, folds, len(graphs))

    def train(self, folds: list[int], wandb: AnyTracker) -> None:
        """Train these folds in this process: interleaved if steps are recorded, else one by one."""
        if len(folds) > 1 and interleaves(self.config, self.runtime):
            run_together(self.works(folds, wandb), self.config.train.at_a_time)
        for fold in folds:
            run_alone(self._train_fold(fold, wandb))

    def works(self, folds: list[int], wandb: AnyTracker) -> Iterator[Work]:
        """Yield each fold as work to interleave. Stop at the first whose step is not recorded."""
        for fold in folds:
            with self.folder.marking_failure(fold, self.manifest.job):
                setup, recorded = self.setup_for(fold), False
                with nullcontext() if fold == folds[0] else suppress(torch.OutOfMemoryError):
                    recorded = setup.choose_paths().records
            if not recorded:
                if fold != folds[0]:  # check it again later, when no other fold holds memory
                    self._link_setup = None
                return
            fast = setup.choose_paths()
            fraction, batcher = fast.memory_fraction, fast.batcher
            if isinstance(self.dataset, Network) and batcher.packs:  # this fold's own packs
                fraction += batcher.packs.data.nbytes / batcher.budget
            yield Work(self._train_unless_locked(fold, wandb, setup), fraction)

    def _train_unless_locked(self, fold: int, wandb: AnyTracker, setup: FoldSetup) -> Turns:
        """Train a fold, but skip it if another job has locked it: waiting would stall others."""
        with suppress(Timeout):
            yield from self._train_fold(fold, wandb, setup, wait=False)

    def _train_fold(
        self, fold: int, wandb: AnyTracker, setup: FoldSetup | None = None, wait: bool = True
    ) -> Turns:
        is_main = self.processes.is_main
        with self.folder.hold(fold, self.manifest.job, wait) if is_main else nullcontext():
            if not self._is_finished(fold):  # another job may have finished it meanwhile
                setup = setup or self.setup_for(fold)
                with threads(setup.extract().threads()):
                    yield from FoldRun(setup, fold, self.manifest, self._repair, wandb).run()

    def setup_for(self, fold: int) -> FoldSetup:
        """Return a fold's setup, which is the same for all folds except in link prediction.

        There each fold hides different edges, so it has its own subgraphs and model size.
        """
        if not isinstance(self.dataset, Network):
            return self._setup
        if self._link_setup and fold in self._link_setup.splits:
            return self._link_setup
        self._link_setup, start = None, time.perf_counter()
        examples = LinkExamples.of(self.dataset, self.config.dataset, self.config.split, fold)
        seconds, summary = time.perf_counter() - start, examples.sizing.summary
        self._link_setup = replace(
            self._setup,
            dataset=examples,
            splits={fold: self.splits[fold]},
            builder=self.builder.fitted(summary, self.num_outputs),
            summary=summary,
            preprocess_seconds=seconds,
        )
        return self._link_setup

    def _open_folder(self) -> None:
        self.manifest = self.folder.claim(self.manifest, self.splits)
        stored_folds.write(self.folder, self.every_fold, len(self.dataset.y))
        self._repair.reconcile()
        if isinstance(self.dataset, Network):
            network_file.write(self.dataset, self.folder)
        self._write_training_set()
        if self._warm_start:
            self._warm_start.write(self.folder)

    def _train_in_workers(self, folds: list[int], wandb: Tracker) -> None:
        with self.folder.marking_failure(folds[0], self.manifest.job):
            workers = self.plan_workers(len(folds), len(folds))
        if workers:
            how = "on {} GPUs" if workers[0].gpu else "{} at a time"
            log.info(f"Training {len(folds)} folds, {how.format(len(workers))}")
            seconds = self._setup.preprocess_seconds
            work = _FoldWork(self.config, self.dataset, self.runtime, self.manifest, seconds)
            groups = pool.groups(folds, workers)
            pool.run(work, groups, workers, listen=lambda epoch: wandb.log_epoch(*epoch))

    def _write_training_set(self) -> None:
        if self.dataset.smiles is not None:
            ids = [training_ids(self.dataset, each, self.config.train) for each in self.every_fold]
            TrainingSet.of(self.dataset, ids).write(self.folder.path)

    def _add_missing_forests(self) -> None:
        """Add a forest's scores to the folds that finished under `dataset.baseline=false`."""
        config, dataset, record = self.config, self.dataset, self.folder.finished_record()
        for run in record.runs if forest.is_wanted(config) else ():
            if (split := self.splits.get(run.fold)) and not run.baselines:
                ids = training_ids(dataset, split, config.train)
                objective = Objective.fit(dataset.targets, config.train, dataset.y[ids])
                held_out = HeldOut(dataset, split, objective)
                run.baselines = baselines.scores(config, dataset, ids, held_out)
                self._repair.record_fold(record.model_copy(update={"runs": [run]}))

    def _write_held_out(self) -> None:
        with self.folder.lock():
            others = self.folder.recorded_folds() - self.splits.keys()
            lost = {fold for fold in others if not self._repair.is_finished(fold)}
            folds = self.folder.held_out(without=lost)
            if not folds:
                return
            with self.folder.outputs.writing(TABLE_FILE) as path:
                if isinstance(self.dataset, Network):
                    link_table.write(path, self.dataset, self.config.split, folds)
                else:
                    held_out_table.write(path, self.dataset, self.every_fold, folds)

    def _is_finished(self, fold: int) -> bool:
        return self.processes.from_main(self.processes.is_main and self._repair.is_finished(fold))

    @property
    def _repair(self) -> RunRepair:
        return RunRepair(self.folder, self.manifest.job, self.config.train)

    @cached_property
    def _warm_start(self) -> WarmStart | None:
        if not self.config.train.init:
            return None
        return WarmStart.of(self.config, self.manifest, self.folder, self.dataset, self.every_fold)

    @cached_property
    def _setup(self) -> FoldSetup:
        return FoldSetup(
            self.config,
            self.dataset,
            self.splits,
            self.builder,
            self.manifest.summary,
            self.runtime,
            num_folds=len(self.every_fold),
            every_split=list(self.every_fold),
            warm_start=self._warm_start,
        )


def interleaves(config: Config, runtime: Runtime) -> bool:
    """Return whether this job's models may train beside others in this process."""
    alone = runtime.processes.size == 1 and config.train.at_a_time != 1
    engine = config.engine
    may_record = engine.replay and engine.resident is not False and not engine.compile
    return alone and may_record and replay.is_available(runtime.device)


@dataclass
class _FoldWork:
    """The picklable part of a job, from which a worker rebuilds the job and trains folds."""

    config: Config
    dataset: Dataset
    runtime: Runtime
    manifest: Manifest
    preprocess_seconds: float
    job: TrainingJob | None = None

    def __call__(self, folds: list[int]) -> None:
        self.job = self.job or self._rebuild_job()
        self.job.train(folds, RemoteTracker())

    def _rebuild_job(self) -> TrainingJob:
        keep_freed_memory(self.config.engine.release_mb)
        job = TrainingJob(self.config, self.dataset, self.runtime)
        if job.manifest.job.key != self.manifest.job.key:  # the worker imported newer code
            raise UserError(
                "The code of your own classes was edited while this command ran. Repeat the "
                "command to train with the new code, or restore the old code to carry on."
            )
        job.manifest = self.manifest
        job._setup.preprocess_seconds = self.preprocess_seconds
        return job


def _manifest(config: Config, fitted: Config, dataset: Dataset) -> Manifest:
    """Return a run's manifest. `fitted` is `config` with the width that the model is built with."""
    return Manifest(
        job=records.Job(
            run_id=identity.run_id(config, identity.data_key(config, dataset)),
            method=ModelBuilder(config).method,
            experiment=config.experiment,
            budget=config.budget,
            settings=identity.settings(config),
            defaults=ModelBuilder(config).defaults,
            dataset=results.dataset_info(dataset),
        ),
        config=fitted.model_dump(mode="json", by_alias=True),
        summary=dataset.graphs.summary,
        targets=dataset.targets,
        metric=dataset.metric,
        encoding=dataset.encoding,
    )
