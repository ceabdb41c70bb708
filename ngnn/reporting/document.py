"""Everything that a report says, in the order in which it says it."""

from dataclasses import dataclass
from functools import cached_property

from ngnn.reporting.boards import Board
from ngnn.reporting.grids import Table
from ngnn.reporting.leaderboard import tables_of
from ngnn.reporting.overview import overview
from ngnn.settings.reports import ReportSettings

LEGEND = (
    "Scores are the mean ± sample standard deviation over folds and seeds. "
    "s/epoch is the training pass, on the machine that ran it."
)


@dataclass(frozen=True)
class Document:
    options: ReportSettings
    boards: list[Board]
    unreadable: list[str]

    @property
    def notes(self) -> list[str]:
        return [LEGEND, *(f"Left out: {problem}" for problem in self.unreadable)]

    @cached_property
    def overview(self) -> Table | None:
        return overview(self.boards, self.options)

    @cached_property
    def chapters(self) -> list[list[Table]]:
        """For each board, its leaderboard and then the tables that explain it."""
        return [tables_of(board, self.options) for board in self.boards]
