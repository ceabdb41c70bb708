"""The settings of `task=report`."""

from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from ngnn.settings import Settings, UserPath

Rule = Literal["per_fold", "pooled"]


class ReportSettings(Settings):
    folders: list[UserPath] = Field([Path("runs")], min_length=1)
    """The folders that are searched, with their subfolders, for runs to report."""
    output: UserPath = Path("runs/report")
    """The folder that receives report.md, report.tex, report.csv and report.html."""
    title: str = "Leaderboard"
    """The heading of the report."""
    search: list[str] = Field([])
    """The keys whose values are chosen on validation data, such as `[policy.hops,gnn.layers]`."""
    rule: Literal[Rule, "both"] = "per_fold"
    """`per_fold` chooses the searched values separately for each fold, `pooled` chooses once for
    all folds, and `both` shows both."""
    against: list[str] = Field([])
    """The row that every other row is tested against, paired by seed and fold. It is named by a
    run id, or by overrides in one string, such as `aggregation=sun policy=ego`. A list of these
    gives one table of tests for each."""
    published: bool = True
    """Whether published figures are shown beside and below our rows."""

    @field_validator("against", mode="before")
    @classmethod
    def _as_list(cls, value: object) -> object:
        return [] if value is None else [value] if isinstance(value, str | int) else value

    @field_validator("search")
    @classmethod
    def _check_comparable(cls, keys: list[str]) -> list[str]:
        for key in keys:
            if key.partition(".")[0] in ("seed", "dataset", "split") or key == "train.select":
                raise ValueError(
                    f"{key} cannot be searched, because validation scores under its values are "
                    "not comparable; search settings of the model or of training"
                )
        return keys

    @property
    def rules(self) -> tuple[Rule, ...]:
        return ("per_fold", "pooled") if self.rule == "both" else (self.rule,)

    def unused(self) -> dict[str, str]:
        return {} if self.search else {"rule": "report.search names no settings to choose"}
