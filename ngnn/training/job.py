"""One training job: whichever of the requested folds its run still lacks."""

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
from ngnn.engine.objective import Objective, output_widths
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
from ngnn.settings.root import Config
from ngnn.training import workload
from ngnn.training.fold_run import FoldRun
from ngnn.training.fold_setup import FoldSetup
from ngnn.training.repair import RunRepair
from ngnn.training.tracking import RemoteTracker, Tracker

log = logging.getLogger(__name__)


class TrainingJob:
    """Only the leading process touches the folder. It passes what it reads on to the others."""

    def __init__(self, config: Config, dataset: Dataset, runtime: Runtime) -> None:
        self.config, self.dataset, self.runtime = config, dataset, runtime
        self.processes = runtime.processes
        self.num_outputs = sum(output_widths(dataset.targets, config.train))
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
        """Claim the run's folder, and return the folds that it lacks."""
        self.splits = self.processes.from_main(self.splits)  # the others may see no folder
        if self.processes.is_main:
            self._open_folder()
            log.info(f"{self.manifest.job.method} on {self.dataset.name}, in {self.folder.path}")
            if (budget := self.config.gnn.parameters) and not isinstance(self.dataset, Network):
                log.info(f"gnn.width={self.builder.config.gnn.width} fits {budget:,} parameters")
        return self.missing_folds()

    def tracker(self) -> Tracker:
        return Tracker(self.config, self.manifest.job, self.folder.path, self.processes.is_main)

    def run(self) -> None:
        if missing := self.begin():
            with self.tracker() as wandb:
                self._train_side_by_side(missing, wandb)
                self.train(self.missing_folds(), wandb)
                if self.processes.is_main:
                    self._open_folder()  # again, since a purge does not wait for a job to end
                    self._repair.require_finished(self.splits)
                    wandb.log_record(self.folder.finished_record(), self.splits)
        elif self.processes.is_main:
            log.info("Nothing is left to train.")
            if (label := self.folder.finished_record().budget) != self.config.budget:
                log.warning(f"The record keeps the label that it was made under: budget={label}")
        if self.processes.is_main:
            self.folder.clear_failure()
            self._add_missing_forests()
            self._write_held_out()
            results.announce(self.folder.finished_record())

    def missing_folds(self) -> list[int]:
        return [fold for fold in sorted(self.splits) if not self._is_finished(fold)]

    def shares(self, tasks: int, folds: int) -> list[Allocation]:
        """Return the workers' shares for `tasks` tasks, which hold `folds` such folds in all."""
        if tasks < 2 or not workload.may_start_workers(self.config, self.runtime):
            return []
        graphs = training_ids(self.dataset, self.splits[min(self.splits)], self.config.train)
        return self.setup_for(min(self.splits)).workload.shares(tasks, folds, len(graphs))

    def train(self, folds: list[int], wandb: Tracker | RemoteTracker) -> None:
        """Train these folds in this process: together where steps are recorded, or else in turn."""
        if len(folds) > 1 and interleaves(self.config, self.runtime):
            run_together(self.works(folds, wandb), self.config.train.at_a_time)
        for fold in folds:
            run_alone(self._train_fold(fold, wandb))

    def works(self, folds: list[int], wandb: Tracker | RemoteTracker) -> Iterator[Work]:
        """Yield these folds, for as long as they can train beside other models."""
        for fold in folds:
            with self.folder.marking_failure(fold, self.manifest.job):
                setup, recorded = self.setup_for(fold), False
                with nullcontext() if fold == folds[0] else suppress(torch.OutOfMemoryError):
                    recorded = setup.fast_paths.records
            if not recorded:
                if fold != folds[0]:  # a network's fold may pass its check once it is alone
                    self._link_setup = None
                return
            share, batcher = setup.fast_paths.memory_share, setup.fast_paths.batcher
            if isinstance(self.dataset, Network) and batcher.packs:  # no other fold uses them
                share += batcher.packs.data.nbytes / batcher.budget
            yield Work(self._unless_held(fold, wandb, setup), share)

    def _unless_held(self, fold: int, wandb: Tracker | RemoteTracker, setup: FoldSetup) -> Turns:
        """Train a fold unless another job holds it, since waiting would stop the other models."""
        with suppress(Timeout):
            yield from self._train_fold(fold, wandb, setup, wait=False)

    def _train_fold(
        self,
        fold: int,
        wandb: Tracker | RemoteTracker,
        setup: FoldSetup | None = None,
        wait: bool = True,
    ) -> Turns:
        is_main = self.processes.is_main
        with self.folder.hold(fold, self.manifest.job, wait) if is_main else nullcontext():
            if not self._is_finished(fold):  # by another job, in the meantime
                setup = setup or self.setup_for(fold)
                with threads(setup.workload.threads):
                    yield from FoldRun(setup, fold, self.manifest, self._repair, wandb).run()

    def setup_for(self, fold: int) -> FoldSetup:
        """In a network each fold hides other edges, and so has its own subgraphs and sizes."""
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
        self._keep_molecules()

    def _train_side_by_side(self, folds: list[int], wandb: Tracker) -> None:
        with self.folder.marking_failure(folds[0], self.manifest.job):
            offered = self.shares(len(folds), len(folds))
        if offered:
            how = "on {} GPUs" if offered[0].gpu else "{} at a time"
            log.info(f"Training {len(folds)} folds, {how.format(len(offered))}")
            seconds = self._setup.preprocess_seconds
            work = _FoldWork(self.config, self.dataset, self.runtime, self.manifest, seconds)
            pool.run(
                work,
                pool.groups(folds, offered),
                offered,
                listen=lambda epoch: wandb.log_epoch(*epoch),
            )

    def _keep_molecules(self) -> None:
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
                self._repair.enter(record.model_copy(update={"runs": [run]}))

    def _write_held_out(self) -> None:
        with self.folder.lock():
            others = self.folder.finished_folds() - self.splits.keys()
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
        )


def interleaves(config: Config, runtime: Runtime) -> bool:
    """Return whether this job's models may train beside others in this process."""
    alone = runtime.processes.size == 1 and config.train.at_a_time != 1
    engine = config.engine
    may_record = engine.replay and engine.resident is not False and not engine.compile
    return alone and may_record and replay.is_available(runtime.device)


@dataclass
class _FoldWork:
    """What a worker gets of a job."""

    config: Config
    dataset: Dataset
    runtime: Runtime
    manifest: Manifest
    preprocess_seconds: float

    def __call__(self, folds: list[int]) -> None:
        self._job.train(folds, RemoteTracker())

    @cached_property
    def _job(self) -> TrainingJob:
        keep_freed_memory(self.config.engine.release_mb)
        job = TrainingJob(self.config, self.dataset, self.runtime)
        if job.manifest.job.key != self.manifest.job.key:  # this process imported the files anew
            raise UserError(
                "The code of your own classes was edited while this command ran. Repeat the "
                "command to train with the new code, or restore the old code to carry on."
            )
        job.manifest = self.manifest
        job._setup.preprocess_seconds = self.preprocess_seconds
        return job


def _manifest(config: Config, fitted: Config, dataset: Dataset) -> Manifest:
    """Describe a run. `fitted` is its config with the width that the model is built with."""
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
