"""Mirrors a run's record to Weights & Biases. A W&B failure is logged and never stops the run."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from ngnn.reporting import wandb_run
from ngnn.runs.records import CURVES, Job, Record
from ngnn.runtime import pool_worker
from ngnn.scoring import results
from ngnn.settings.root import Config

log = logging.getLogger(__name__)


class Tracker:
    """Holds one W&B run for a `with` block, and marks it as failed if the block raises."""

    def __init__(self, config: Config, job: Job, folder: Path, enabled: bool) -> None:
        self.run: Any = None
        self.broken = False
        if enabled and config.wandb.mode != "disabled":
            with self._guard():
                self._start(config, job, folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self.run is not None:
            with self._guard():
                if error is not None:
                    self.run.summary["error"] = f"{type(error).__name__}: {error}"
            with self._guard():
                self.run.finish(exit_code=int(error is not None))

    def log_epoch(self, prefix: str, epoch: int, values: dict[str, float]) -> None:
        if self.run is not None and not self.broken:
            with self._guard():
                self.run.log({"epoch": epoch} | {f"{prefix}/{k}": v for k, v in values.items()})

    def log_record(self, record: Record, folds: Collection[int]) -> None:
        """Log the summary and mean curves of this job's folds. Other jobs log their own."""
        if self.run is None:
            return
        record = record.model_copy(update={"runs": [r for r in record.runs if r.fold in folds]})
        names = (*CURVES, "epoch_seconds")
        for index in range(min(len(run.train_loss) for run in record.runs)):
            means = {name: fmean(getattr(r, name)[index] for r in record.runs) for name in names}
            self.log_epoch("mean", index + 1, means)
        with self._guard():
            self.run.summary.update(_summary(record))

    def _start(self, config: Config, job: Job, folder: Path) -> None:
        plain = config.policy.name == "none" and config.aggregation.name == "nested"
        names = {"method": job.method, "data": job.dataset.name, "run_id": job.run_id}
        names["scheme"] = "plain" if plain else config.aggregation.name
        self.run = wandb_run.start(
            config.wandb,
            folder,
            group=job.experiment or job.dataset.name,
            job_type="train",
            name=f"{job.method} on {job.dataset.name}, seed {config.seed}",
            config=config.model_dump(mode="json", by_alias=True) | names,
        )
        # W&B's own step may never go back, and every fold starts again at epoch 1.
        self.run.define_metric("*", step_metric="epoch")

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self.broken:
                log.warning(f"W&B failed, and the run goes on without it: {error!r}")
            self.broken = True


class RemoteTracker:
    """Sends a worker's epochs to the parent process, which holds the job's W&B run."""

    def log_epoch(self, prefix: str, epoch: int, values: dict[str, float]) -> None:
        pool_worker.post((prefix, epoch, values))


AnyTracker = Tracker | RemoteTracker


def _summary(record: Record) -> dict[str, Any]:
    summary = record.model_dump(
        include={"metric", "num_parameters", "preprocess_seconds", "throughput", "peak_memory_mb"}
    )
    summary["folds"] = len(record.runs)
    summary["epoch_seconds"] = fmean(s for run in record.runs for s in run.epoch_seconds)
    summary["test_last"] = fmean(run.test_last for run in record.runs)
    for name, score in results.summarise(record.runs).items():
        summary |= {name: score.mean, f"{name}_std": score.std}
    for part in ("test", "constant") if record.scores else ():
        summary |= {f"{part}_{name}": v for name, v in getattr(record.scores, part).items()}
    return {key: value for key, value in summary.items() if value is not None}
