"""The content of a report, independent of the format that it is written in."""

import logging
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ngnn.errors import UserError
from ngnn.reporting.boards import Board
from ngnn.reporting.diagnosis import Diagnosis, diagnose
from ngnn.reporting.grids import Table
from ngnn.reporting.leaderboard import tables_of
from ngnn.reporting.overview import overview
from ngnn.settings.reports import ReportSettings

log = logging.getLogger(__name__)

LEGEND = (
    "Scores are the mean ± sample standard deviation over folds and seeds. "
    "s/epoch is the training pass, on the machine that ran it."
)


@dataclass(frozen=True)
class Document:
    options: ReportSettings
    boards: list[Board]
    unreadable: list[str]
    folders: dict[str, Path] = field(default_factory=dict)
    """The folder in which each run was found, by the run's id."""

    @property
    def notes(self) -> list[str]:
        return [LEGEND, *(f"Left out: {problem}" for problem in self.unreadable)]

    @cached_property
    def overview(self) -> Table | None:
        return overview(self.boards, self.options)

    @cached_property
    def chapters(self) -> list[list[Table]]:
        """One list of tables for each board: its leaderboard, followed by the details."""
        return [tables_of(board, self.options) for board in self.boards]

    def diagnosed(self, board: Board) -> tuple[str, list[Diagnosis]]:
        """Return the label and diagnoses of the board's first run with held-out predictions."""
        rows = [entry.row for entry in board.entries if not entry.row.ensemble]
        for row in rows:
            if row.result and (folder := self.folders.get((run := row.result.records[0]).run_id)):
                try:
                    if found := diagnose(folder):
                        return f"{row.label} with seed {run.runs[0].seed}", found
                except (UserError, OSError) as error:
                    log.warning(f"The report cannot show the predictions of {folder}: {error}")
        return "", []
