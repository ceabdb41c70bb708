"""Measure extraction, growth and peak memory on large inputs, each in a process of its own."""

import argparse
import json
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import torch

from ngnn import data, ragged
from ngnn.config.model_builder import ModelBuilder
from ngnn.data.graphs import Graphs
from ngnn.engine.optimizers import build_optimizer
from ngnn.files import write_text
from ngnn.launch.checks import compose
from ngnn.ops.cpu.process import keep_freed_memory
from ngnn.runtime.runtime import Runtime


class Case(NamedTuple):
    overrides: str
    steps: int | None = None
    """Stop after this many steps, and scale their time up to an epoch."""
    random_graphs: tuple[int, int, int] | None = None
    """The number of random graphs, and each one's nodes and edges, to use instead of a data set."""


TU, PIECES = "experiment=ngnn/tu", "engine.piece_size=200000"
ROOTS = "dataset.level=node policy.hops=2 train.batch_size=512"
CASES = {
    "zinc": Case(f"{TU} dataset=zinc", steps=1),
    "base": Case(f"{TU} train.batch_size=8", random_graphs=(64, 200, 300)),
    "graphs_x10": Case(f"{TU} train.batch_size=8", random_graphs=(640, 200, 300)),
    "nodes_x10": Case(f"{TU} train.batch_size=8", random_graphs=(64, 2000, 3000)),
    "reddit": Case(f"{TU} dataset=reddit_binary policy.hops=2 policy.distances=[spd]"),
    "dd_5_hops": Case(f"{TU} dataset=dd policy.hops=5 {PIECES}", steps=1),
    "like_ppa": Case(
        f"{TU} policy.hops=2 policy.distances=[spd] train.batch_size=32 {PIECES}",
        1,
        (64, 240, 2300),
    ),
    "molpcba": Case("experiment=ngnn/molpcba", steps=2),
    "roots_10k": Case(ROOTS, 16, (1, 10_000, 25_000)),
    "roots_1m": Case(ROOTS, 16, (1, 1_000_000, 2_500_000)),
}


def random_graphs(count: int, nodes: int, edges: int) -> Graphs:
    if count == 1:  # too large for networkx
        ends = np.random.default_rng(0).integers(nodes, size=(2, edges))
        return Graphs.from_edges(np.array([nodes]), ends)
    graphs = (nx.gnm_random_graph(nodes, edges, seed) for seed in range(count))
    edge_index = np.vstack([np.array(graph.edges) + i * nodes for i, graph in enumerate(graphs)])
    return Graphs.from_edges(np.full(count, nodes), edge_index.T)


def measure(case: Case) -> dict[str, Any]:
    keep_freed_memory()
    config, runtime = compose(case.overrides.split()), Runtime.start("cpu", "float32")
    if case.random_graphs:
        graphs = random_graphs(*case.random_graphs)
    else:
        graphs = data.load(config.dataset, config.data_dir, config.cache_dir).graphs
    model = ModelBuilder(config).model(graphs.summary, 1)
    optimizer = build_optimizer(model, config.optimizer, config.train.lr)

    def extract_and_train(graphs: Graphs, steps: int | None) -> dict[str, Any]:
        start = time.perf_counter()
        batcher = ModelBuilder(config).batcher(graphs, summary, model, runtime.placement)
        batcher.prepare(None)
        order = np.random.default_rng(0).permutation(len(batcher.item_sizes))
        batches = ragged.batched(order, config.train.batch_size)[:steps]
        extracted = time.perf_counter()
        for ids in batches:
            optimizer.zero_grad()
            torch.square(model(batcher.batch(ids, training=True)).prediction).mean().backward()
            optimizer.update(recompute=lambda: None)
        return {
            "graphs": len(graphs),
            "classes_kept": batcher.store.prepared,
            "extraction": extracted - start,
            "steps_timed": len(batches),
            "epoch": (time.perf_counter() - extracted) * len(order) / sum(map(len, batches)),
            "peak_gb": runtime.peak_memory_mb() / 1024,
        }

    summary = graphs.summary
    extract_and_train(graphs.take(graphs.num_nodes.argsort()[:2]), 1)  # loads the compiled kernels
    return extract_and_train(graphs, case.steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    parser.add_argument("--output", type=Path, default=Path("runs/benchmark"))
    arguments = parser.parse_args()
    results = {}
    for name in arguments.cases:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results[name] = process.submit(measure, CASES[name]).result()
        print(name, results[name], flush=True)
        write_text(arguments.output / "scale.json", json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
