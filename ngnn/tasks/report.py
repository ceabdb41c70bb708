"""`task=report`: build leaderboards from the records of finished runs."""

from ngnn.errors import UserError
from ngnn.reporting.writing import write_report
from ngnn.settings.root import Config


def run(config: Config) -> None:
    for folder in config.report.folders:
        if not folder.is_dir():
            raise UserError(
                f"report.folders names {folder}, which is not a folder. Train a model first, or "
                "name the folders that hold your runs: report.folders=[path/to/runs]."
            )
    write_report(config.report, wandb=config.wandb)
