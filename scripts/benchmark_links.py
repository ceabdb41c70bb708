"""Time the extraction of labelled enclosing subgraphs beside PyG with SciPy, on one thread."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from ngnn import data
from ngnn.data.links.enclosing import Enclosing
from ngnn.data.links.network import Network
from ngnn.files import write_text
from ngnn.launch.checks import compose
from scripts.baseline.enclosing_subgraphs import enclosing_subgraph

T = TypeVar("T")
NETWORKS = ["usair", "ns", "celegans", "power", "router"]
HEADER = "| Network | Hops | Mean nodes | PyG and SciPy, µs a pair | ngnn | Speed-up |"


def timed(work: Callable[[], T], repeats: int = 3) -> tuple[T, float]:
    """Return the result, and the least processor time that it took."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def compare(name: str, hops: int, count: int) -> str:
    """Return one line of the table. Both sides must give the same subgraphs."""
    config = compose([f"dataset={name}"])
    network = data.load(config.dataset, config.data_dir, config.cache_dir)
    assert isinstance(network, Network)
    graph, pairs = network.graphs, network.pairs(config.split, 0)
    pairs = np.random.default_rng(0).permutation(pairs)[:count]
    edge_index, size = torch.from_numpy(graph.edge_index), len(graph.degree)

    ours, our_time = timed(lambda: Enclosing(hops).subgraphs(graph, pairs))
    theirs, their_time = timed(
        lambda: [enclosing_subgraph(edge_index, size, pair, hops) for pair in pairs.tolist()]
    )
    for i, (labels, edges) in enumerate(theirs):
        own = ours.take(np.array([i]))
        if not (
            np.array_equal(own.nodes.codes[:, 0], labels) and np.array_equal(own.edge_index, edges)
        ):
            raise SystemExit(f"The subgraphs of {pairs[i]} in {name} differ.")
    each = [f"{seconds / len(pairs) * 1e6:,.1f}" for seconds in (their_time, our_time)]
    cells = [name, hops, f"{ours.num_nodes.mean():.0f}", *each, f"{their_time / our_time:.0f}×"]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=NETWORKS)
    parser.add_argument("--pairs", type=int, default=1000, help="half with an edge, half without")
    parser.add_argument("--output", type=Path, default=Path("runs/benchmark/links.md"))
    options = parser.parse_args()
    torch.set_num_threads(1)
    lines = [HEADER, "|---|--:|--:|--:|--:|--:|"]
    lines += [compare(name, hops, options.pairs) for name in options.networks for hops in (1, 2)]
    write_text(options.output, text := "\n".join(lines) + "\n")
    print(f"{text}Wrote {options.output}")


if __name__ == "__main__":
    main()
