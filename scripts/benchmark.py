"""Time ngnn beside the same models in plain PyG, and write the table and its chart."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from ngnn.files import write_text


class Case(NamedTuple):
    title: str
    overrides: str
    graphs: int | None
    """A random part of the data set, where plain PyG would take too long for all of it."""
    goal: float
    gpu_graphs: int | None = None
    """A larger part, so that a GPU can work on one step while the host packs the next."""


CASES = {
    "mutag": Case("Nested GIN, MUTAG", "experiment=ngnn/tu", None, 8),
    "proteins": Case("Nested GIN, PROTEINS", "experiment=ngnn/tu dataset=proteins", 512, 4),
    "dd": Case("Nested GIN, DD", "experiment=ngnn/tu dataset=dd", 128, 4),
    "ds": Case("DS-GNN 100k, ZINC", "experiment=zinc100k/ds policy=ego", 512, 12),
    "dss": Case("DSS-GNN 100k, ZINC", "experiment=zinc100k/dss policy=ego", 512, 6),
    "sun": Case("SUN, ZINC", "experiment=zinc500k/sun policy=ego", 128, 3, 512),
    "hymn": Case("HyMN, ZINC", "experiment=zinc500k/hymn", 512, 2),
    "i2": Case("I²-GNN, ZINC", "experiment=zinc500k/i2", 256, 5, 1024),
    "qm9": Case("Nested 1-GNN, QM9 (rebuilt bonds)", "experiment=ngnn/qm9 gnn=k1", 64, 10, 512),
    "molhiv": Case("Nested GIN*, molhiv", "experiment=ngnn/molhiv", 32, 2, 256),
}
GPU_GOAL = 5
SIDES = ("ours", "pyg")
PARTS = ("batching", "forward", "backward", "optimiser")


def run(case: Case, device: str, overrides: list[str]) -> dict[str, Any]:
    graphs = case.gpu_graphs if device == "cuda" and case.gpu_graphs else case.graphs
    figures = {}
    for side in SIDES:
        command = [
            sys.executable,
            "-m",
            "scripts.measure",
            side,
            *case.overrides.split(),
            f"device={device}",
            *overrides,
        ]
        command += ["--graphs", str(graphs)] if graphs else []
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
        figures[side] = json.loads(done.stdout.splitlines()[-1])
    # Both sides start from the same weights, so their first predictions show that the model is one.
    ours, theirs = (np.array(figures[side].pop("untrained")) for side in SIDES)
    return figures | {"difference": float(abs(ours - theirs).max() / abs(theirs).max())}


def speed_up(figures: dict[str, Any], what: str) -> float:
    return figures["pyg"][what] / figures["ours"][what]


def goal(name: str, figures: dict[str, Any]) -> float:
    return CASES[name].goal if figures["ours"]["environment"]["device"] == "cpu" else GPU_GOAL


def markdown(results: dict[str, Any]) -> str:
    def table(header: list[str], rows: list[list[str]]) -> str:
        lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    speeds, profiles = [], []
    for name, figures in results.items():
        case, ours, pyg = CASES[name], figures["ours"], figures["pyg"]
        speeds.append(
            [case.title, str(ours["graphs"]), f"{ours['epoch']:.3g} / {pyg['epoch']:.3g}"]
            + [f"**{speed_up(figures, 'epoch'):.1f}×**", f"{goal(name, figures):g}×"]
            + [f"{speed_up(figures, what):.3g}×" for what in ("inference", "extraction")]
            + [f"{ours['peak_gb']:.1f} / {pyg['peak_gb']:.1f}"]
        )
        shares = [*(ours["parts"][part] for part in PARTS), ours["products"]]
        profiles.append(
            [case.title, *(f"{share:.0%}" for share in shares), f"{figures['difference']:.0e}"]
        )
    header = ["Model", "Graphs", "Epoch in s, ours / PyG", "Training", "Goal", "Inference"]
    return "\n".join(
        [
            table([*header, "Extraction", "Peak GB, ours / PyG"], speeds),
            table(
                ["Our step", *map(str.capitalize, PARTS), "Matrix products", "Output difference"],
                profiles,
            ),
        ]
    )


def chart(results: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 1 + 0.36 * len(results)), dpi=130, layout="constrained")
    axes, titles = figure.subplots(), [CASES[name].title for name in results]
    bars = axes.barh(
        titles, [speed_up(each, "epoch") for each in results.values()], color="#3b6ea8"
    )
    for row, bar in enumerate(bars):
        axes.text(0.15, row, f"{bar.get_width():.1f}×", va="center", color="white", fontsize=8)
    goals = [goal(name, figures) for name, figures in results.items()]
    axes.scatter(goals, titles, marker="|", s=220, color="#c2571a", label="goal", zorder=3)
    axes.set_xlabel("training epoch, times faster than plain PyG")
    axes.spines[["top", "right"]].set_visible(False)
    axes.invert_yaxis()
    axes.legend(loc="upper right")
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="for both sides, such as precision=bfloat16")
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    parser.add_argument("--output", type=Path, default=Path("runs/benchmark"))
    parser.add_argument("--update", action="store_true", help="keep the other cases in the output")
    arguments = parser.parse_args()

    device = arguments.device
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    record = arguments.output / "speed.json"
    results = json.loads(record.read_bytes()) if record.exists() and arguments.update else {}
    for name in arguments.cases:
        results[name] = run(CASES[name], device, arguments.overrides)
        print(f"{CASES[name].title}: {speed_up(results[name], 'epoch'):.1f}×", flush=True)
        write_text(record, json.dumps(results, indent=1) + "\n")
    record.with_suffix(".md").write_text(markdown(results), encoding="utf-8")
    chart(results, record.with_suffix(".png"))
    print(f"\n{markdown(results)}\nWritten to {arguments.output}")


if __name__ == "__main__":
    main()
