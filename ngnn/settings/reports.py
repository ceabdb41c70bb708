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
