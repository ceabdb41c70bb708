"""Save a W&B workspace that compares the logged runs."""

import argparse
import os

import wandb_workspaces.reports.v2 as wr
import wandb_workspaces.workspaces as ws

COSTS = {
    "epoch_seconds": "seconds per epoch",
    "num_parameters": "parameters",
    "peak_memory_mb": "peak memory",
}


def build(entity: str, project: str, dataset: str | None = None) -> ws.Workspace:
    scores = [
        wr.BarPlot(
            title=f"Test score by {label}",
            metrics=["test"],
            groupby=wr.Config(key),
            groupby_aggfunc="mean",
            groupby_rangefunc="stddev",
        )
        for label, key in [
            ("policy", "policy.name"),
            ("scheme", "scheme"),
            ("method", "method"),
        ]
    ]
    curves = [
        wr.LinePlot(title=name, x="epoch", y=[f"mean/{name}"], groupby=wr.Config("method"))
        for name in ("train_loss", "valid_loss", "valid_score", "test_score")
    ]
    live = wr.LinePlot(title="valid_score by fold", x="epoch", metric_regex=r"fold_\d+/valid_score")
    costs = [
        wr.ScatterPlot(
            title=f"Test score against {label}",
            x=wr.SummaryMetric(key),
            y=wr.SummaryMetric("test"),
            log_x=True,
        )
        for key, label in COSTS.items()
    ]
    sections: dict[str, list] = {
        "Score by policy and scheme": scores,
        "Learning curves": [*curves, live],
        "Quality against cost": costs,
        "Leaderboard": [wr.WeavePanelSummaryTable(table_name="leaderboard")],
    }
    shown = [ws.Config("budget") != "quick"] + ([ws.Config("data") == dataset] if dataset else [])
    return ws.Workspace(
        entity=entity,
        project=project,
        name=f"Subgraph GNNs on {dataset}" if dataset else "Subgraph GNNs",
        sections=[ws.Section(name=name, panels=p, is_open=True) for name, p in sections.items()],
        settings=ws.WorkspaceSettings(x_axis="epoch", max_runs=50),
        runset_settings=ws.RunsetSettings(filters=ws.And(*shown)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    entity = os.environ.get("WANDB_ENTITY")
    parser.add_argument("--entity", default=entity, required=not entity, help="your user or team")
    parser.add_argument("--project", default="ngnn")
    parser.add_argument("--dataset", help="show only the runs on this data set")
    arguments = parser.parse_args()
    build(arguments.entity, arguments.project, arguments.dataset).save()


if __name__ == "__main__":
    main()
