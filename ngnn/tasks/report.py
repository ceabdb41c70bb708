"""`task=report`: leaderboards from the records of finished runs."""

from ngnn.config.root import Config
from ngnn.errors import UserError
from ngnn.reporting.report import write_report


def run(config: Config) -> None:
    for folder in config.report.folders:
        if not folder.is_dir():
            raise UserError(
                f"report.folders names {folder}, which is not a folder. Train a model first, or "
                "name the folders that hold your runs: report.folders=[path/to/runs]."
            )
    write_report(config.report, wandb=config.wandb)
