"""Starts each fold from the weights of the run that `train.init` names."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from torch import nn

from ngnn.data.dataset import Dataset, Split
from ngnn.data.graphs import Summary
from ngnn.data.links.examples import Sizing
from ngnn.errors import UserError
from ngnn.files import is_sound_zip
from ngnn.runs import checkpoints, init_source
from ngnn.runs.folder import INIT_FILE, RunFolder
from ngnn.runs.records import FoldStart, Manifest
from ngnn.settings.root import Config
from ngnn.training import overlap
from ngnn.training.freezing import outermost
from ngnn.training.transfer import Meaning, transfer


@dataclass(frozen=True, eq=False)
class WarmStart:
    """Holds all that a run needs of its source. The run keeps a copy, in `init.pt`.

    Args:
        manifest: The new run's manifest.
        source: The source's manifest.
        starts: The start of each of the new run's folds, or None if the source has none for it.
        checkpoints: The source's checkpoints that are started from, by the source's fold.
    """

    manifest: Manifest
    source: Manifest
    starts: list[FoldStart | None]
    checkpoints: dict[int, dict[str, Any]]

    @classmethod
    def of(
        cls,
        config: Config,
        manifest: Manifest,
        folder: RunFolder,
        dataset: Dataset,
        folds: Sequence[Split],
    ) -> WarmStart:
        """Read the copy in the run's `folder` or, if it has none, the source itself."""
        with suppress(UserError):
            kept = checkpoints.load(folder.path / INIT_FILE)
            if kept["run"] == list(manifest.job.key):
                starts = [each and FoldStart.model_validate(each) for each in kept["starts"]]
                stored = Manifest.model_validate_json(kept["source"])
                return cls(manifest, stored, starts, kept["checkpoints"])
        if not (source := init_source.find(config)):
            raise UserError(
                f"{folder.path / INIT_FILE} is missing or damaged, and train.init="
                f"{config.train.init} is gone. Restore either of them."
            )
        starts = overlap.choose_starts(source, config, manifest, dataset, folds)
        used = sorted({start.fold for start in starts if start})
        loaded = {fold: checkpoints.load_finished(source.fold(fold).selected) for fold in used}
        return cls(manifest, source.manifest(), starts, loaded)

    def write(self, folder: RunFolder) -> None:
        if not is_sound_zip(folder.path / INIT_FILE):
            state = {
                "run": list(self.manifest.job.key),
                "source": self.source.model_dump_json(),
                "starts": [start and start.model_dump() for start in self.starts],
                "checkpoints": self.checkpoints,
            }
            checkpoints.save(state, folder.path / INIT_FILE)

    def require(self, folds: Iterable[int]) -> None:
        """Raise `UserError` unless the source has a fold for each of these to start from."""
        if lacking := [fold for fold in folds if not self.starts[fold]]:
            ready = ",".join(str(fold) for fold, start in enumerate(self.starts) if start)
            raise UserError(
                f"train.init: the source has the same folds as this run, but has not finished fold "
                f"{', '.join(map(str, lacking))}. Its other folds overlap: they trained on those "
                f"test examples. Finish the source first, or add split.only=[{ready}]."
            )

    def load(
        self,
        fold: int,
        model: nn.Module,
        summary: Summary,
        build: Callable[[Summary, int], nn.Module],
    ) -> FoldStart:
        """Copy a fold's starting weights into its new model.

        Args:
            fold: The new run's fold.
            model: The fold's model.
            summary: The columns that the model is sized for.
            build: Builds the model for other columns, and with this many more outputs.

        Returns:
            The fold's start, with what was taken and what was left.
        """
        self.require([fold])
        start = self.starts[fold]
        assert start is not None
        saved, sized = self.checkpoints[start.fold], self.source.summary
        if "sizing" in saved:
            sized = Sizing.model_validate_json(saved["sizing"]).summary
        there, here = Meaning(self.source, sized), Meaning(self.manifest, summary)
        left, names = transfer(model, saved["model"], there, here, build), list(model.state_dict())
        if not any(name not in left for name, _ in model.named_parameters()):
            raise UserError(
                f"train.init: no weight of the source, {self.source.job.method}, fits this model "
                f"({'; '.join(dict.fromkeys(left.values()))}). Give the source's gnn, aggregation "
                "and encoder settings, which its run.json lists."
            )
        by_part = {
            part: reason
            for reason in dict.fromkeys(left.values())
            for part in outermost([name for name in left if left[name] == reason], names)
        }
        taken = outermost([name for name in names if name not in left], names)
        unused = outermost(saved["model"].keys() - set(names), [*saved["model"], *names])
        found = {"taken": taken, "left": by_part, "unused": unused}
        return start.model_copy(update=found | {"assumed": here.assumption(there)})
