"""The settings of `task=table`: the jobs of a published table, and which of them to run."""

from pathlib import Path
from typing import Literal

from pydantic import NonNegativeInt

from ngnn.settings import Settings, UserPath
from ngnn.settings.reports import Rule


class TablePart(Settings):
    """Describes a group of jobs that are reported together."""

    title: str
    """The heading of the part's report."""
    sweeps: list[str]
    """Command lines in the syntax of `--multirun`. They expand to the part's jobs."""
    search: list[str] = []
    """The keys of training jobs whose values are chosen on validation data, as in
    `report.search`."""
    rule: Literal[Rule, "both"] = "per_fold"
    """The rule by which those values are chosen, as in `report.rule`."""
    keep: list[str] = []
    """Patterns of the files to copy to the results, besides `result.json`. This applies to tasks
    other than training."""
    show: list[str] = []
    """The dotted keys of `result.json` that become columns. This applies to tasks other than
    training."""


class TableSettings(Settings):
    name: str | None = None
    """The name of the table's file, which `table=NAME` sets."""
    help: str = ""
    """The table's one-line description in `make help`."""
    common: str = ""
    """Overrides that are put before those of every sweep, so that a sweep's own take precedence."""
    quick_overrides: str = ""
    """Overrides that are put after those of every sweep when `quick` is true."""
    parts: dict[str, TablePart] = {}
    """The table's parts by name. Each gets a folder in the results."""
    publish: bool = True
    """If true, records and reports are written to `results`. Otherwise they stay under `runs`."""
    only_parts: list[str] = []
    """Run only these parts (`PARTS=`)."""
    datasets: list[str] = []
    """Run only these data sets (`DATASETS=`)."""
    only: str = ""
    """Run only the jobs with these overrides, such as `gnn=gin,gcn policy=ego` (`ONLY=`)."""
    seeds: list[NonNegativeInt] = []
    """Run these seeds instead of the table's own (`SEEDS=`)."""
    quick: bool = False
    """Make a short trial run, which is labelled `quick` and never published (`QUICK=1`)."""
    retrain: bool = False
    """Also run the jobs that already have results, and replace their records (`RETRAIN=1`)."""
    cost_only: bool = False
    """Print the estimated cost of the remaining jobs, and run nothing (`COST=1`)."""
    run: bool = True
    """If false, run no jobs, and only rebuild the reports from the stored records."""
    results: UserPath = Path("results")
    """The folder in which each table gets a subfolder for its records and reports."""
