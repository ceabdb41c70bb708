"""Time ngnn beside the same models in plain PyG, and write the table and its chart."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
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
    """The number of graphs to draw, where plain PyG would take too long for all of them."""
    gpu_graphs: int | None = None
    """The number of graphs to draw on a GPU, so that an epoch has several steps."""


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


def python(arguments: list[str]) -> str:
    command = [sys.executable, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def measured(side: str, case: Case, options: argparse.Namespace) -> dict[str, Any]:
    graphs = options.graphs or (options.device == "cuda" and case.gpu_graphs) or case.graphs
    arguments = ["-m", "scripts.measure", side, *case.overrides.split(), f"device={options.device}"]
    arguments += [*options.overrides, *([f"--graphs={graphs}"] if graphs else [])]
    arguments += [] if options.seconds is None else [f"--seconds={options.seconds}"]
    figures = json.loads(python(arguments).splitlines()[-1])
    for failure in figures.get("fallbacks", ()):
        print(f"{case.title}: {failure}", file=sys.stderr)
    return figures


def run(case: Case, options: argparse.Namespace) -> dict[str, Any]:
    figures = {side: measured(side, case, options) for side in SIDES}
    # Both sides start from the same weights, so their first predictions show that the model is one.
    ours, theirs = (np.array(figures[side].pop("untrained")) for side in SIDES)
    return figures | {"difference": float(abs(ours - theirs).max() / abs(theirs).max())}


def run_job(device: str, overrides: list[str]) -> dict[str, Any]:
    """Time a whole job on each side. No graphs or subgraphs are cached, but compiled code is."""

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


def table(title: str, rows: dict[str, dict[str, str]]) -> str:
    """Lay out rows that map headings to cells. A heading that a row lacks leaves a gap."""
    headings = list(dict.fromkeys(heading for row in rows.values() for heading in row))
    lines = [[title, *headings], ["---", *["---:"] * len(headings)]]
    lines += [[name, *(row.get(each, "") for each in headings)] for name, row in rows.items()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def ms(seconds: float) -> str:
    return f"{1e3 * seconds:,.{2 if seconds < 0.01 else 1 if seconds < 0.1 else 0}f}"


def speed_cells(what: str, figures: dict[str, Any]) -> dict[str, str]:
    ours, pyg = figures["ours"], figures["pyg"]
    cells = {
        "Ours, ms": ms(ours[what]),
        "PyG, ms": ms(pyg[what]),
        "PyG kept, ms": ms(pyg[f"{what}_kept"]),
        "Times PyG": f"**{speed_up(figures, what):.1f}×**",
        "Times PyG kept": f"{pyg[f'{what}_kept'] / ours[what]:.1f}×",
    }
    if each := ours.get(f"{what}_together"):
        cells["Each of four, ms"] = ms(each)
        cells["Each of four, times PyG"] = f"{pyg[what] / each:.1f}×"
    return cells


def other_cells(figures: dict[str, Any]) -> dict[str, str]:
    return {
        "Graphs": str(figures["ours"]["graphs"]),
        "Inference": f"{speed_up(figures, 'inference'):.3g}×",
        "Extraction": f"{speed_up(figures, 'extraction'):.3g}×",
        "Our peak, GB": f"{figures['ours']['peak_gb']:.1f}",
        "PyG's peak, GB": f"{figures['pyg']['peak_gb']:.1f}",
        "Output difference": f"{figures['difference']:.0e}",
    }


def our_step_cells(figures: dict[str, Any]) -> dict[str, str]:
    ours = figures["ours"]
    cells = {key.capitalize(): "yes" if ours[key] else "no" for key in ("resident", "replayed")}
    cells["Fallbacks"] = str(len(ours["fallbacks"]))
    if "floor" in ours:
        cells |= {f"{key.capitalize()}, ms": ms(ours[key]) for key in ("batching", "step", "floor")}
        cells["Times the floor"] = f"{ours['step'] / ours['floor']:.1f}×"
        cells["Peak GFLOP/s"] = f"{ours['peak_flops'] / 1e9:.0f}"
    return cells


TABLES: dict[str, Callable[[dict[str, Any]], dict[str, str]]] = {
    "Training step": partial(speed_cells, "step"),
    "Epoch with evaluation": partial(speed_cells, "epoch"),
    "Model": other_cells,
    "Our step": our_step_cells,
}


def markdown(results: dict[str, Any]) -> str:
    cases = {CASES[name].title: figures for name, figures in of_epochs(results).items()}
    tables = [
        table(title, {case: cells(figures) for case, figures in cases.items()})
        for title, cells in TABLES.items()
        if cases
    ]
    if job := results.get(JOB):
        ours, pyg = job["ours"], job["pyg"]
        row = {
            "Epochs": str(ours["epochs"]),
            "Ours, s": f"{ours['seconds']:.1f}",
            "PyG, s": f"{pyg['seconds']:.1f}",
            "Times PyG": f"**{speed_up(job, 'seconds'):.1f}×**",
            "Our accuracy": f"{ours['accuracy']:.1%}",
            "PyG's accuracy": f"{pyg['accuracy']:.1%}",
        }
        tables.append(table("Whole job", {JOB_TITLE: row}))
    return "\n".join(tables)


def chart(results: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 1 + 0.36 * len(results)), dpi=130, layout="constrained")
    axes, titles = figure.subplots(), [CASES[name].title for name in results]
    bars = axes.barh(titles, [speed_up(each, "step") for each in results.values()], color="#3b6ea8")
    for row, bar in enumerate(bars):
        axes.text(0.15, row, f"{bar.get_width():.1f}×", va="center", color="white", fontsize=8)
    axes.set_xlabel("training step, times faster than plain PyG")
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
    parser.add_argument("--ours", action="store_true", help="only print our times; write nothing")
    parser.add_argument("--graphs", type=int, help="use this many graphs in each case")
    parser.add_argument("--seconds", type=float, help="repeat each timing for this long")
    arguments = parser.parse_args()

    if arguments.device == "auto":
        arguments.device = "cuda" if torch.cuda.is_available() else "cpu"
    if arguments.ours:
        for case in (CASES[name] for name in arguments.cases if name != JOB):
            ours = measured("steps", case, arguments)
            times = f"{ms(ours['step'])} ms a step, {ms(ours['epoch'])} ms an epoch"
            print(f"{case.title}: {times}", flush=True)
        return
    record = arguments.output / "speed.json"
    results = json.loads(record.read_bytes()) if record.exists() and arguments.update else {}
    for name in arguments.cases:
        if name == JOB:
            results[name] = run_job(arguments.device, arguments.overrides)
            print(f"{JOB_TITLE}: {speed_up(results[name], 'seconds'):.1f}×", flush=True)
        else:
            results[name] = run(CASES[name], arguments)
            print(f"{CASES[name].title}: {speed_up(results[name], 'step'):.1f}×", flush=True)
        write_text(record, json.dumps(results, indent=1) + "\n")
    record.with_suffix(".md").write_text(markdown(results), encoding="utf-8")
    if of_epochs(results):
        chart(of_epochs(results), record.with_suffix(".png"))
    print(f"\n{markdown(results)}\nWritten to {arguments.output}")


if __name__ == "__main__":
    main()
