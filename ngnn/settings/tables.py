"""A published table as data, and the part of it to run."""

from pathlib import Path
from typing import Literal

from pydantic import NonNegativeInt

from ngnn.settings import Settings, UserPath
from ngnn.settings.reports import Rule


class TablePart(Settings):
    """Jobs that are reported together."""

    title: str
    """The heading of the part's report."""
    sweeps: list[str]
    """Command lines as for `--multirun`. The part's jobs are all that they expand to."""
    search: list[str] = []
    """Training: the settings to choose on validation data, as `report.search`."""
    rule: Literal[Rule, "both"] = "per_fold"
    """Training: how they are chosen, as `report.rule`."""
    keep: list[str] = []
    """Other tasks: patterns of the files to copy to the results, besides `result.json`."""
    show: list[str] = []
    """Other tasks: the dotted keys of `result.json` that become columns."""


class TableSettings(Settings):
    name: str | None = None
    """The name of the table's file, which `table=NAME` sets."""
    help: str = ""
    """One line for `make help`."""
    common: str = ""
    """Overrides that start every sweep. A sweep can override them in turn."""
    quick_overrides: str = ""
    """Overrides that end every sweep in a quick pass."""
    parts: dict[str, TablePart] = {}
    """The table's parts by name. Each gets a folder in the results."""
    publish: bool = True
    """Whether records and reports go to `results`. Otherwise they stay under `runs`."""
    only_parts: list[str] = []
    """Run only these parts (`PARTS=`)."""
    datasets: list[str] = []
    """Run only these data sets (`DATASETS=`)."""
    only: str = ""
    """Run only the jobs with these overrides, such as `gnn=gin,gcn policy=ego` (`ONLY=`)."""
    seeds: list[NonNegativeInt] = []
    """Run these seeds instead of the table's own (`SEEDS=`)."""
    quick: bool = False
    """Make a short pass, labelled `quick` and never published (`QUICK=1`)."""
    retrain: bool = False
    """Also run what the results already hold, and replace those records (`RETRAIN=1`)."""
    cost_only: bool = False
    """Print the cost of what is left, and run nothing (`COST=1`)."""
    run: bool = True
    """With `false`, only rebuild the reports from the records in the results."""
    results: UserPath = Path("results")
    """The parent of the table's folder of records and reports."""
