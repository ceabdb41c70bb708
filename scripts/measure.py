"""One side of one benchmark case, in a process of its own. Prints its figures as JSON."""

import argparse
import json
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ngnn import data, ragged
from ngnn.cli import compose
from ngnn.config.blueprint import Blueprint
from ngnn.data.graphs import Graphs
from ngnn.engine.fast_paths import FastPaths, Step, offer_kernels
from ngnn.engine.objective import Objective, output_widths
from ngnn.engine.optimizers import build_optimizer
from ngnn.ops import chains
from ngnn.ops.cpu.process import keep_freed_memory
from ngnn.runtime.runtime import Runtime
from ngnn.settings.root import Config
from ngnn.training import preflight

PRODUCTS = ("aten::mm", "aten::addmm", "aten::bmm", "mkldnn::_linear_pointwise")
LEAST_EPOCHS, ENOUGH_SECONDS = 3, 20.0
PADDED_EPOCHS = 10
"""Untimed, so that each shape has been met."""
LEAST_SECONDS = {"cpu": 5.0, "cuda": 1.0}


class Ours:
    def __init__(self, config: Config, graphs: Graphs, model: Any, runtime: Runtime) -> None:
        keep_freed_memory()
        offer_kernels(runtime.device)
        self.config, self.graphs, self.model, self.runtime = config, graphs, model, runtime
        self.optimizer = build_optimizer(model, config.optimizer, config.train.lr)
        self.update = self.optimizer.update
        self._batcher(graphs.take(np.arange(2))).prepare(None)  # loads the compiled kernels

    def extract(self) -> None:
        self.batcher = self._batcher(self.graphs)
        self.batcher.prepare(None)
        self.fast = FastPaths(self.batcher, self.config.engine)

    def batches(self, order: list[np.ndarray], training: bool) -> Iterator[Any]:
        if training:
            return self.fast.batches((ids, 0) for ids in order)
        return (self.batcher.batch(ids, training) for ids in order)

    def predict(self, bag: Any) -> Tensor:
        return self.model(bag).prediction

    def take_fast_paths(self, objective: Objective, labels: Tensor) -> None:
        ids, fast = np.arange(len(labels))[: self.config.train.batch_size], self.fast
        fast.check_kernels(self.model, ids)
        trial = self.model, objective, ids, labels[: len(ids)]
        preflight.pad_if_wanted(fast, Blueprint(self.config), *trial, self.runtime)

    def stepper(self, objective: Objective) -> Callable[[Any, Tensor], object]:
        return Step(self.fast, self.model, objective, self.runtime.autocast)

    def _batcher(self, graphs: Graphs) -> Any:
        summary, place = self.graphs.summary, self.runtime.placement
        return Blueprint(self.config).batcher(graphs, summary, self.model, place)


class PlainPyG:
    def __init__(self, config: Config, graphs: Graphs, model: Any, runtime: Runtime) -> None:
        from scripts.baseline.models import in_plain_pyg

        self.config, self.graphs, self.runtime = config, graphs, runtime
        self.model = in_plain_pyg(model).to(runtime.device)
        weights = {id(weight): weight for weight in self.model.parameters()}.values()
        self.optimizer = torch.optim.Adam(weights, config.train.lr)
        self.update = self.optimizer.step

    def extract(self) -> None:
        from scripts.baseline.central_marks import marked_bags
        from scripts.baseline.ego_pairs import pair_bags
        from scripts.baseline.subgraphs import ego_bags

        extraction = Blueprint(self.config).extraction(self.graphs.summary)
        policy, distances = extraction.policy, bool(self.config.policy.distances)
        self.bags: list[Any]
        if policy.picks_roots:
            self.bags = marked_bags(self.graphs, policy, self.config.encoder.encodings[0].size)
        elif policy.paired:
            self.bags = pair_bags(self.graphs, policy.settings.hops)
        else:
            self.bags = ego_bags(self.graphs, policy.settings.hops, extraction.aligned, distances)

    def batches(self, order: list[np.ndarray], training: bool) -> Iterator[Any]:
        from torch_geometric.loader import DataLoader

        loader = DataLoader(self.bags, batch_sampler=[ids.tolist() for ids in order])
        return (batch.to(self.runtime.device) for batch in loader)

    def predict(self, bags: Any) -> Tensor:
        return self.model(bags)

    def stepper(self, objective: Objective) -> Callable[[Any, Tensor], object]:
        def step(bags: Any, labels: Tensor) -> None:
            self.optimizer.zero_grad()
            with self.runtime.autocast():
                loss = objective.loss(self.model(bags), labels)
            loss.backward()

        return step


class Stopwatch:
    def __init__(self, device: torch.device) -> None:
        self.wait = torch.cuda.synchronize if device.type == "cuda" else lambda: None
        self.least = LEAST_SECONDS[device.type]
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def part(self, name: str) -> Iterator[None]:
        self.wait()
        start = time.perf_counter()
        yield
        self.wait()
        self.seconds[name] += time.perf_counter() - start

    def median(self, work: Callable[[], object]) -> float:
        """Of a few runs: more if they are short, and fewer if they are long."""
        times: list[float] = []
        while sum(times) < (ENOUGH_SECONDS if len(times) < LEAST_EPOCHS else self.least):
            with self.part("run"):
                work()
            times.append(self.seconds.pop("run"))
        return statistics.median(times)


@contextmanager
def untimed(name: str) -> Iterator[None]:
    yield


def measure(side_name: str, overrides: list[str], limit: int | None) -> dict[str, Any]:
    config = compose(overrides)
    runtime = Runtime.start(config.device, config.precision)
    dataset = data.load(config.dataset, config.data_dir, config.cache_dir)
    rng = np.random.default_rng(0)
    chosen = np.sort(rng.permutation(len(dataset.graphs))[:limit])
    graphs, y = dataset.graphs.take(chosen), dataset.y[chosen]
    objective = Objective.fit(dataset.targets, config.train, y)
    labels = objective.labels(y).to(runtime.device, runtime.dtype)
    torch.manual_seed(0)
    num_outputs = sum(output_widths(dataset.targets, config.train))
    model: nn.Module = runtime.place(Blueprint(config).model(graphs.summary, num_outputs))
    side = (Ours if side_name == "ours" else PlainPyG)(config, graphs, model, runtime)
    size, watch = config.train.batch_size, Stopwatch(runtime.device)

    def train(part: Callable[[str], Any] = untimed, steps: int | None = None) -> None:
        side.model.train()
        order = ragged.batched(rng.permutation(len(y)), size)[:steps]
        batches = side.batches(order, training=True)
        # Indexing in each step would make the host wait for a GPU.
        for step_labels in labels[np.concatenate(order)].split(size):
            with part("batching"):
                bag = next(batches)
            with part("gradient"):
                step(bag, step_labels)
            with part("optimiser"):
                side.update()

    @torch.no_grad()
    def infer() -> Tensor:
        side.model.eval()
        order = ragged.batched(np.arange(len(y)), size)
        with runtime.autocast():
            return torch.cat([side.predict(bag) for bag in side.batches(order, training=False)])

    with watch.part("extraction"):
        side.extract()
    figures: dict[str, Any] = {"graphs": len(y), "extraction": watch.seconds.pop("extraction")}
    if isinstance(side, Ours):
        side.take_fast_paths(objective, labels)
        figures |= side.fast.describe()
    figures["untrained"] = infer().flatten().tolist()  # also the warm-up
    step = side.stepper(objective)
    train(steps=1)
    for _ in range(PADDED_EPOCHS if isinstance(side, Ours) and side.fast.padder else 0):
        train()
    figures |= {"epoch": watch.median(train), "inference": watch.median(infer)}
    figures |= {"peak_gb": runtime.peak_memory_mb() / 1024, "environment": runtime.describe()}
    if isinstance(side, Ours):
        train(watch.part)
        figures["parts"] = {
            part: t / sum(watch.seconds.values()) for part, t in watch.seconds.items()
        }
        chains.LARGEST_MATRIX = 0  # the profiler cannot see a product inside a kernel
        side.fast.replays = False  # nor within a replay
        step = side.stepper(objective)
        with torch.profiler.profile() as profile:
            train()
        spent = "self_cpu_time_total" if runtime.device.type == "cpu" else "self_device_time_total"
        products = [getattr(op, spent) for op in profile.key_averages() if op.key in PRODUCTS]
        figures["products"] = sum(products) / 1e6 / figures["epoch"]
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("side", choices=["ours", "pyg"])
    parser.add_argument("overrides", nargs="+")
    parser.add_argument("--graphs", type=int, help="use this many graphs, drawn at random")
    arguments = parser.parse_args()
    print(json.dumps(measure(arguments.side, arguments.overrides, arguments.graphs)))
