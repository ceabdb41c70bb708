"""Runs one fold: resumes it from its checkpoint, trains it, and records its result."""

import logging
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from ngnn.data import unseen
from ngnn.data.links.examples import LinkExamples
from ngnn.engine import ensembles
from ngnn.engine.interleaving import Turns
from ngnn.runs import checkpoints, records
from ngnn.runs.folder import Manifest
from ngnn.runs.held_out import HeldOutAnswers
from ngnn.runtime.interruptions import ResumePoint
from ngnn.runtime.progress import Progress
from ngnn.scoring import baselines, results
from ngnn.settings.root import is_under
from ngnn.training import freezing
from ngnn.training.fold_setup import FoldSetup
from ngnn.training.repair import RunRepair
from ngnn.training.tracking import AnyTracker

log = logging.getLogger(__name__)


class FoldRun:
    """Trains one fold and writes its files.

    Under `torchrun`, only the main process uses the run's folder. It sends what it reads to the
    others.
    """

    def __init__(
        self,
        setup: FoldSetup,
        fold: int,
        manifest: Manifest,
        repair: RunRepair,
        wandb: AnyTracker,
    ) -> None:
        self.setup, self.fold, self.manifest, self.repair = setup, fold, manifest, repair
        self.settings, self.dataset = setup.config.train, setup.dataset
        self.processes, self.wandb = setup.runtime.processes, wandb
        self.files, self.trainer = repair.folder.fold(fold), setup.new_trainer(fold)

    def run(self) -> Turns:
        self._from_main(self.repair.back_up)
        if self.processes.is_main:
            self._announce_start()
        with closing(self.trainer):
            if state := self._from_main(self.repair.trained_state):
                self.trainer.load_state(state)
                self._finish()
            else:
                self._resume()
                on_gpu = self.setup.runtime.device.type == "cuda"
                point = ResumePoint(self.files.resume, self.settings.checkpoint_seconds, on_gpu)
                with point.written_if_stopped():
                    yield from self._run_epochs(point)
                    point.wait()
                    self._finish()
        if self.processes.is_main:
            self.files.resume.unlink(missing_ok=True)

    def _announce_start(self) -> None:
        """Log what the fold takes from the run that `train.init` names, and what it holds fixed."""
        if start := self.setup.starts.get(self.fold):
            lines = [f"Fold {self.fold} starts from fold {start.fold} of run {start.run_id}."]
            lines.append(f"Taken: {', '.join(start.taken)}")
            lines += [f"Left: {part} ({reason})" for part, reason in start.left.items()]
            lines += [f"Not in this model: {', '.join(start.unused)}"] * bool(start.unused)
            if not (note := records.describe_overlap([start])):
                lines.append(f"That fold saw none of the {start.tested:,} test examples.")
            log.info("\n  ".join(lines))
            for warning in filter(None, (note, start.assumed)):
                log.warning(f"Fold {self.fold}: {warning}")
        if parts := self.settings.freeze:
            names = list(self.trainer.model.state_dict())
            frozen = freezing.matching(self.trainer.model, parts)
            log.info(
                f"Fold {self.fold} holds fixed: {', '.join(freezing.outermost(frozen, names))}"
            )
            if new := [name for name in frozen if not is_under(name, start.taken if start else [])]:
                untrained = ", ".join(freezing.outermost(new, names))
                log.warning(
                    f"These frozen parts were not taken whole from a trained run: {untrained}"
                )

    def _resume(self) -> None:
        if state := self._from_main(self.repair.resumable_state):
            self.trainer.load_state(state)
            for epoch in range(1, self.trainer.epoch + 1):
                self.wandb.log_epoch(f"fold_{self.fold}", epoch, self.trainer.curves.at(epoch))
            if self.processes.is_main:
                log.info(f"Fold {self.fold} resumes after epoch {self.trainer.epoch}")

    def _run_epochs(self, point: ResumePoint) -> Turns:
        trainer, is_main, metric = self.trainer, self.processes.is_main, self.dataset.metric
        label, every = f"Fold {self.fold}", self.settings.ensemble_every
        with Progress(label, trainer.epoch, self.settings.epochs, metric, is_main) as progress:
            while not trainer.finished:
                lr = trainer.optimizer.lr
                yield from trainer.run_epoch(progress.advance)
                # Save the ensemble member first, or a resumed run could skip over it.
                if is_main and every and trainer.epoch % every == 0:
                    point.save(trainer.latest(), self.files.member(trainer.epoch))
                if is_main:
                    point.move_to(partial(self._with_owner, trainer.state()))
                values = trainer.curves.at(trainer.epoch)
                progress.finish_epoch(trainer.epoch, values)
                self.wandb.log_epoch(f"fold_{self.fold}", trainer.epoch, values | {"lr": lr})

    def _with_owner(self, state: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        return state() | self.repair.owner_tag(self.fold)

    def _finish(self) -> None:
        trainer = self.trainer
        selected, ensemble = trainer.selected_outputs(), self._ensemble_outputs()
        run = trainer.result(selected)
        run.init = self.setup.starts.get(self.fold)
        if ensemble is not None:
            _, run.valid_ensemble, run.test_ensemble = trainer.held_out.score(ensemble)
        if self.processes.is_main:
            self._answers(selected, ensemble).write(self.files.held_out)
            run.baselines = baselines.scores(
                self.setup.config, self.dataset, trainer.train_ids, trainer.held_out
            )
            checkpoints.save(trainer.selected() | self._data_facts(), self.files.selected)
            self.repair.record_fold(self._record(run))
            log.info(f"Fold {run.fold}, epoch {run.best_epoch}: {results.describe([run])}")

    def _ensemble_outputs(self) -> np.ndarray | None:
        trainer, processes = self.trainer, self.processes
        paths = self.files.members(self.settings.ensemble_every, trainer.epoch)
        if not paths:
            return None
        members = (
            processes.from_main(checkpoints.load(path) if processes.is_main else {})
            for path in paths
        )
        return ensembles.mean(ensembles.outputs_of(members, trainer.model, trainer.batches))

    def _answers(self, selected: np.ndarray, ensemble: np.ndarray | None) -> HeldOutAnswers:
        dataset, held_out = self.dataset, self.trainer.held_out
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

    def _data_facts(self) -> dict[str, object]:
        """Return the facts about the training data that prediction needs besides the weights."""
        if isinstance(self.dataset, LinkExamples):
            return {"sizing": self.dataset.sizing.model_dump_json()}
        return {"categories": unseen.trained_on(self.dataset, self.trainer.train_ids)}

    def _record(self, run: records.FoldResult) -> records.Record:
        trainer, runtime = self.trainer, self.setup.runtime
        return records.Record(
            **dict(self.manifest.job),
            metric=self.dataset.metric,
            num_folds=self.setup.num_folds,
            num_parameters=freezing.count_parameters(trainer.model),
            preprocess_seconds=self.setup.preprocess_seconds,
            peak_memory_mb=runtime.peak_memory_mb(),
            throughput=trainer.graphs_per_epoch * trainer.epoch / sum(run.epoch_seconds),
            config=self.manifest.config,
            environment=runtime.describe() | trainer.fast.describe(),
            runs=[run],
        )

    def _from_main(self, read: Callable[[int], Any]) -> Any:
        return self.processes.from_main(read(self.fold) if self.processes.is_main else None)
