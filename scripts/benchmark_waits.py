"""Time what users wait for besides a training step, at a usual size and at ten times that.

Each figure comes from a fresh process with an empty `cache_dir`, on one thread. Making the inputs
and importing the libraries is not timed. Except in `first_run`, the work is first done on a tiny
input, so that the figure holds no compilation.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ngnn.files import write_text

Work = Callable[[], object]
HEADER = "| Case | Unit | Usual size | CPU seconds | Ten times that | CPU seconds |"
TINY = 300
ONE_EPOCH = ["train.epochs=1", "split.only=0", "device=cpu"]


def molecules(count: int) -> list[Any]:
    """Return PyG graphs like small molecules: trees with a few rings, and typed nodes."""
    import torch
    from torch_geometric.data import Data

    random, graphs = np.random.default_rng(0), []
    for size in random.integers(12, 36, count):
        child, closing = np.arange(1, size), random.choice(np.arange(5, size), 2, replace=False)
        parent = np.maximum(child - random.integers(1, 4, size - 1), 0)
        ends = np.stack([np.r_[child, closing], np.r_[parent, closing - 5]])
        x = torch.eye(6)[random.choice(6, size, p=[0.7, 0.1, 0.1, 0.04, 0.03, 0.03])]
        edge_index = torch.from_numpy(np.hstack([ends, ends[::-1]]))
        graphs.append(Data(x=x, edge_index=edge_index, y=torch.tensor([size % 2])))
    return graphs


def edge_list(edges: int, folder: Path) -> list[str]:
    """Write a network with communities and hubs, and return the overrides that read it."""
    import pandas as pd

    random, nodes = np.random.default_rng(0), edges // 5
    source = random.integers(nodes, size=edges)
    near, hub = source + random.integers(1, 30, edges), nodes * random.random(edges) ** 2
    target = np.where(random.random(edges) < 0.8, near % nodes, hub.astype(int))
    names = np.char.add("n", np.arange(nodes).astype(str))
    ends = pd.DataFrame({"source": names[source], "target": names[target]})
    ends[source != target].to_csv(folder / "edges.csv", index=False)
    team = np.arange(nodes) // 20 % 3
    columns = {"name": names, "age": random.normal(team).round(2), "team": np.take([*"abc"], team)}
    pd.DataFrame(columns).to_csv(folder / "nodes.csv", index=False)
    return ["dataset=edges", f"dataset.path={folder / 'edges.csv'}", "policy.hops=1"]


def of_nodes(edges: int, folder: Path) -> list[str]:
    table = [f"dataset.nodes={folder / 'nodes.csv'}", "dataset.level=node", "dataset.targets=team"]
    return edge_list(edges, folder) + table


def of_links(edges: int, folder: Path) -> list[str]:
    return ["experiment=link/seal", *edge_list(edges, folder)[:2], "dataset.level=link"]


def training(overrides: list[str], folder: Path) -> Work:
    import ngnn

    places = [f"cache_dir={folder / 'cache'}", f"output_dir={folder / 'run'}"]
    return partial(ngnn.train, [*overrides, *ONE_EPOCH, *places])


def batcher(count: int, folder: Path) -> Any:
    from ngnn.loop import SubgraphGNN
    from ngnn.loop.reading import PygReader

    model = SubgraphGNN(items := molecules(count), 2, "policy.hops=3")
    _, graphs = PygReader.fitted(items, model.builder.config.dataset.directed)
    return model.builder.batcher(graphs, model.summary, model.scheme, model.placement)


def extraction(count: int, folder: Path) -> Work:
    return partial(batcher(count, folder).prepare, folder)


def packing(count: int, folder: Path) -> Work:
    return partial(batcher(count, folder).packed, np.arange(count), folder)


def one_epoch(model: Any, loader: Any) -> None:
    import torch

    optimizer = torch.optim.Adam(model.parameters())
    for batch in loader:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(batch), batch.y).backward()
        optimizer.step()


def bag_loader(count: int, folder: Path) -> Work:
    from ngnn.loop import BagLoader, SubgraphGNN

    graphs = molecules(count)

    def work() -> None:
        model = SubgraphGNN(graphs, 2, ["policy.hops=2", "gnn.width=32", f"cache_dir={folder}"])
        one_epoch(model, BagLoader(model, graphs, batch_size=64, shuffle=True))

    return work


def nest(count: int, folder: Path) -> Work:
    from torch_geometric.loader import DataLoader
    from torch_geometric.nn import GIN

    from ngnn.bags import Ego
    from ngnn.nn import Nest

    model = Nest(GIN(6, 32, num_layers=4, out_channels=2), Ego(hops=2))
    return partial(one_epoch, model, DataLoader(molecules(count), batch_size=64, shuffle=True))


def reading(edges: int, folder: Path) -> Work:
    from ngnn import data
    from ngnn.launch import checks

    return partial(data.load, checks.compose(of_nodes(edges, folder)).dataset, folder, folder)


def node_training(edges: int, folder: Path) -> Work:
    return training(of_nodes(edges, folder), folder)


def link_training(edges: int, folder: Path) -> Work:
    return training(of_links(edges, folder), folder)


def missing_links(edges: int, folder: Path) -> Work:
    """The model trains on a tiny network, since the large one would take minutes."""
    import ngnn
    from ngnn import data
    from ngnn.launch import checks

    training([*of_links(TINY, folder), "dataset.hops=1"], folder)()
    predictor: Any = ngnn.load(folder / "run", device="cpu")
    predictor.network = data.load(checks.compose(of_links(edges, folder)).dataset, folder, folder)
    return predictor.predict


def first_run(count: int, folder: Path) -> Work:
    return training(["dataset=csl"], folder)


class Wait(NamedTuple):
    title: str
    unit: str
    sizes: tuple[int, ...]
    prepare: Callable[[int, Path], Work]


CASES = {
    wait.prepare.__name__: wait
    for wait in (
        Wait("Extraction, 3 hops", "graphs", (2_000, 20_000), extraction),
        Wait("Packing, 3 hops", "graphs", (2_000, 20_000), packing),
        Wait("`BagLoader`, setup and one epoch", "graphs", (2_000, 20_000), bag_loader),
        Wait("`Nest`, one epoch", "graphs", (1_000, 10_000), nest),
        Wait("Reading an edge list", "edges", (100_000, 1_000_000), reading),
        Wait("A run of one epoch on nodes", "edges", (20_000, 200_000), node_training),
        Wait("A run of one epoch on links", "edges", (2_000, 20_000), link_training),
        Wait("The best missing links", "edges", (100_000, 1_000_000), missing_links),
        Wait("The first run after an install", "graphs", (150,), first_run),
    )
}


def measure(name: str, size: int, folder: Path) -> float:
    """Return the CPU seconds of one case in this process."""
    if name != "first_run":
        (folder / "tiny").mkdir()
        tiny = 5 * TINY if name == "missing_links" else TINY  # enough pairs to need a search
        CASES[name].prepare(tiny, folder / "tiny")()
    work = CASES[name].prepare(size, folder)
    start = time.process_time()
    work()
    return time.process_time() - start


def in_fresh_process(name: str, size: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        if name == "first_run":
            environment["NUMBA_CACHE_DIR"] = str(Path(folder, "numba"))
        command = [sys.executable, "-m", "scripts.benchmark_waits", "--measure", name, str(size)]
        done = subprocess.run([*command, folder], env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{name} failed at size {size:,}:\n{done.stderr}")
    return float(done.stdout.splitlines()[-1])


def row(name: str) -> str:
    wait = CASES[name]
    cells = [wait.title, wait.unit]
    for size in wait.sizes:
        cells += [f"{size:,}", f"{in_fresh_process(name, size):.2f}"]
    return f"| {' | '.join([*cells, '', ''][:6])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--output", type=Path, default=Path("runs/benchmark/waits.md"))
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        name, size, folder = options.measure
        print(measure(name, int(size), Path(folder)))
        return
    lines = [HEADER, "|---|---|--:|--:|--:|--:|"]
    print(*lines, sep="\n")
    for name in options.cases:
        lines.append(row(name))
        print(lines[-1], flush=True)
    write_text(options.output, "\n".join(lines) + "\n")
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
