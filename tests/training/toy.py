"""A small data set, and ways to train on it in this process or in others."""

import multiprocessing
import os
import signal
import sys

import networkx as nx

from ngnn import cli
from ngnn.launch import checks
from ngnn.launch.job import run_task
from ngnn.runs import records
from ngnn.training.trainer import Trainer

SMALL = {
    "policy.hops": 1,
    "gnn.layers": 2,
    "gnn.width": 8,
    "split.folds": 3,
    "split.kind": "random",
    "train.epochs": 4,
    "train.batch_size": 8,
    "train.lr": 0.01,
    "device": "cpu",
}


def graphs(count=51):
    return [nx.gnp_random_graph(6 + i % 3, (0.2, 0.85)[i % 2], seed=i) for i in range(count)]


def write_graphs(path, label=lambda i, graph: ("sparse", "dense")[i % 2]):
    codes = [nx.to_graph6_bytes(graph, header=False).decode().strip() for graph in graphs()]
    lines = [
        f"{code} {label(i, g)}" for i, (code, g) in enumerate(zip(codes, graphs(), strict=True))
    ]
    path.write_text("\n".join(lines))
    return path


def edge_count(i, graph):
    return 1000 + 10.5 * graph.number_of_edges()


def command(data, folder, *changes):
    dataset = "smiles" if data.suffix == ".csv" else "graph6"
    settings = {"dataset": dataset, "dataset.path": data, "output_dir": folder, **SMALL}
    settings |= {"preset": "none", "dataset.baseline": "false"} if dataset == "smiles" else {}
    settings |= dict(change.split("=", 1) for change in changes)
    return [f"{key}={value}" for key, value in settings.items() if value != ""]


def run(*overrides):
    run_task(checks.compose(overrides))


def train(data, folder, *changes):
    run(*command(data, folder, *changes))
    return records.read(folder / "result.json")


def numbers(record):
    """Everything about the folds but their timings."""
    return [run.model_dump(exclude={"epoch_seconds"}) for run in record.runs]


def start(overrides, prepare=None, **environment):
    """Run a command in another process. These are forked from one that has imported torch."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["torch._dynamo", "numba.np.arraymath", "ngnn.cli", "ngnn.tasks.train"]
    )
    arguments = overrides, prepare, {**os.environ, **environment}
    process = context.Process(target=_main, args=arguments, daemon=True)
    process.start()
    return process


def exit_codes(processes):
    for process in processes:
        process.join(120)
        process.kill()
    return [process.exitcode for process in processes]


def signal_during(fold, epoch, number):
    """Make this process receive a signal in the middle of an epoch."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell ignores it
    run_epoch = Trainer.run_epoch

    def interrupted(self, advance):
        due = (self.fold, self.epoch + 1) == (fold, epoch)
        return run_epoch(self, (lambda _: signal.raise_signal(number)) if due else advance)

    Trainer.run_epoch = interrupted


def _main(overrides, prepare, environment):
    os.environ.update(environment)
    if prepare:
        prepare()
    sys.argv = ["ngnn", *overrides]
    cli.main()
