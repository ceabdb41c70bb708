"""Time ngnn beside the same models in plain PyG, and write the table and its chart."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch

from ngnn.config.composer import quoted
from ngnn.files import write_text


class Case(NamedTuple):
    title: str
    overrides: str
    graphs: int | None
    """A random part of the data set, where plain PyG would take too long for all of it."""
    gpu_graphs: int | None = None
    """A larger part, so that a GPU can work on one step while the host packs the next."""


CASES = {
    "mutag": Case("Nested GIN, MUTAG", "experiment=ngnn/tu", None),
    "proteins": Case("Nested GIN, PROTEINS", "experiment=ngnn/tu dataset=proteins", 512),
    "dd": Case("Nested GIN, DD", "experiment=ngnn/tu dataset=dd", 128),
    "ds": Case("DS-GNN 100k, ZINC", "experiment=zinc100k/ds policy=ego", 512, 4096),
    "dss": Case("DSS-GNN 100k, ZINC", "experiment=zinc100k/dss policy=ego", 512, 4096),
    "sun": Case("SUN, ZINC", "experiment=zinc500k/sun policy=ego", 128, gpu_graphs=2048),
    "hymn": Case("HyMN, ZINC", "experiment=zinc500k/hymn", 512),
    "i2": Case("I²-GNN, ZINC", "experiment=zinc500k/i2", 256, gpu_graphs=1024),
    "qm9": Case(
        "Nested 1-GNN, QM9 (rebuilt bonds)", "experiment=ngnn/qm9 gnn=k1", 64, gpu_graphs=512
    ),
    "molhiv": Case("Nested GIN*, molhiv", "experiment=ngnn/molhiv", 32, gpu_graphs=256),
}
JOB = "job"
JOB_TITLE, JOB_OVERRIDES = "Ten folds of Nested GIN, MUTAG", "experiment=ngnn/tu dataset=mutag"
JOB_PROGRAMS = {"ours": ["train.py"], "pyg": ["-m", "scripts.baseline.cross_validation"]}
SIDES = ("ours", "pyg")
PARTS = ("batching", "gradient", "optimiser")


def python(arguments: list[str]) -> str:
    command = [sys.executable, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def run(case: Case, device: str, overrides: list[str]) -> dict[str, Any]:
    graphs = case.gpu_graphs if device == "cuda" and case.gpu_graphs else case.graphs
    figures = {}
    for side in SIDES:
        arguments = ["-m", "scripts.measure", side, *case.overrides.split(), f"device={device}"]
        arguments += [*overrides, *(["--graphs", str(graphs)] if graphs else [])]
        figures[side] = json.loads(python(arguments).splitlines()[-1])
    # Both sides start from the same weights, so their first predictions show that the model is one.
    ours, theirs = (np.array(figures[side].pop("untrained")) for side in SIDES)
    return figures | {"difference": float(abs(ours - theirs).max() / abs(theirs).max())}


def run_job(device: str, overrides: list[str]) -> dict[str, Any]:
    """From the command to the record. No graphs or subgraphs are cached, but compiled code is."""

    def timed(side: str, *more: str) -> dict[str, float]:
        with TemporaryDirectory() as folder:
            places = [f"{key}={quoted(f'{folder}/{key}')}" for key in ("cache_dir", "output_dir")]
            job = [*JOB_OVERRIDES.split(), f"device={device}", *overrides, *more, *places]
            start = time.perf_counter()
            python([*JOB_PROGRAMS[side], *job])
            seconds = time.perf_counter() - start
            runs = json.loads(Path(folder, "output_dir", "result.json").read_bytes())["runs"]
        accuracy = fmean(run["test"] for run in runs)
        return {"seconds": seconds, "epochs": len(runs[0]["train_loss"]), "accuracy": accuracy}

    for side in SIDES:
        timed(side, "train.epochs=1", "split.only=0")
    return {side: timed(side) for side in SIDES}


def speed_up(figures: dict[str, Any], what: str) -> float:
    return figures["pyg"][what] / figures["ours"][what]


def of_epochs(results: dict[str, Any]) -> dict[str, Any]:
    return {name: figures for name, figures in results.items() if name != JOB}


def markdown(results: dict[str, Any]) -> str:
    def table(header: list[str], rows: list[list[str]]) -> str:
        lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    speeds, profiles = [], []
    for name, figures in of_epochs(results).items():
        case, ours, pyg = CASES[name], figures["ours"], figures["pyg"]
        speeds.append(
            [case.title, str(ours["graphs"]), f"{ours['epoch']:.3g} / {pyg['epoch']:.3g}"]
            + [f"**{speed_up(figures, 'epoch'):.1f}×**"]
            + [f"{speed_up(figures, what):.3g}×" for what in ("inference", "extraction")]
            + [f"{ours['peak_gb']:.1f} / {pyg['peak_gb']:.1f}"]
        )
        shares = [*(ours["parts"][part] for part in PARTS), ours["products"]]
        profiles.append(
            [case.title, *(f"{share:.0%}" for share in shares), f"{figures['difference']:.0e}"]
        )
    header = ["Model", "Graphs", "Epoch in s, ours / PyG", "Training", "Inference"]
    tables = (
        [
            table([*header, "Extraction", "Peak GB, ours / PyG"], speeds),
            table(
                ["Our step", *map(str.capitalize, PARTS), "Matrix products", "Output difference"],
                profiles,
            ),
        ]
        if speeds
        else []
    )
    if job := results.get(JOB):
        ours, pyg = job["ours"], job["pyg"]
        row = [JOB_TITLE, str(ours["epochs"]), f"{ours['seconds']:.1f} / {pyg['seconds']:.1f}"]
        row += [
            f"**{speed_up(job, 'seconds'):.1f}×**",
            f"{ours['accuracy']:.1%} / {pyg['accuracy']:.1%}",
        ]
        header = ["Whole job", "Epochs", "Seconds, ours / PyG", "Speed", "Accuracy, ours / PyG"]
        tables.append(table(header, [row]))
    return "\n".join(tables)


def chart(results: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 1 + 0.36 * len(results)), dpi=130, layout="constrained")
    axes, titles = figure.subplots(), [CASES[name].title for name in results]
    bars = axes.barh(
        titles, [speed_up(each, "epoch") for each in results.values()], color="#3b6ea8"
    )
    for row, bar in enumerate(bars):
        axes.text(0.15, row, f"{bar.get_width():.1f}×", va="center", color="white", fontsize=8)
    axes.set_xlabel("training epoch, times faster than plain PyG")
    axes.spines[["top", "right"]].set_visible(False)
    axes.invert_yaxis()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="for both sides, such as precision=bfloat16")
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    parser.add_argument("--cases", nargs="+", default=[*CASES, JOB], choices=[*CASES, JOB])
    parser.add_argument("--output", type=Path, default=Path("runs/benchmark"))
    parser.add_argument("--update", action="store_true", help="keep the other cases in the output")
    arguments = parser.parse_args()

    device = arguments.device
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    record = arguments.output / "speed.json"
    results = json.loads(record.read_bytes()) if record.exists() and arguments.update else {}
    for name in arguments.cases:
        if name == JOB:
            results[name] = run_job(device, arguments.overrides)
            print(f"{JOB_TITLE}: {speed_up(results[name], 'seconds'):.1f}×", flush=True)
        else:
            results[name] = run(CASES[name], device, arguments.overrides)
            print(f"{CASES[name].title}: {speed_up(results[name], 'epoch'):.1f}×", flush=True)
        write_text(record, json.dumps(results, indent=1) + "\n")
    record.with_suffix(".md").write_text(markdown(results), encoding="utf-8")
    if of_epochs(results):
        chart(of_epochs(results), record.with_suffix(".png"))
    print(f"\n{markdown(results)}\nWritten to {arguments.output}")


if __name__ == "__main__":
    main()
