"""Computes extra features with PyG transforms, such as random-walk and Laplacian encodings."""

import inspect
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ngnn.data.cache import folder_for
from ngnn.data.graphs import Features, Graphs
from ngnn.errors import UserError
from ngnn.files import cached_arrays
from ngnn.settings import Pluggable


def apply(graphs: Graphs, steps: Sequence[Pluggable], cache_dir: Path | None = None) -> Graphs:
    """Run the transforms on each graph without its features, and append the columns they add."""
    if not steps:
        return graphs
    if cache_dir and all(map(_is_pygs_own, steps)):  # a user's code may change between runs
        options = (graphs.fingerprint, steps, version("torch-geometric"))
        added = cached_arrays(folder_for(cache_dir, [], options), lambda: _compute(graphs, steps))
    else:
        added = _compute(graphs, steps)
    return replace(
        graphs,
        nodes=replace(graphs.nodes, values=np.hstack([graphs.nodes.values, added["nodes"]])),
        edges=replace(graphs.edges, values=np.hstack([graphs.edges.values, added["edges"]])),
    )


def failures(graphs: Graphs, steps: Sequence[Pluggable]) -> dict[int, str]:
    """Return the graphs on which the transforms fail, each with the reason."""
    attempts = enumerate(_attempts(graphs, steps) if steps else ())
    return {graph: reason for graph, reason in attempts if isinstance(reason, str)}


def refuse_foreign(steps: Sequence[Pluggable]) -> None:
    """Raise a `UserError` if any transform is not one of PyG's own."""
    for step in steps:
        if not _is_pygs_own(step):
            raise UserError(
                f"This run's features need the transform {step.target}, which is not one of PyG's. "
                "Building it runs its code; allow that with predict.trust=true."
            )


def build(section: Pluggable, **offered: Any) -> Any:
    """Call a section's `_target_` with its other keys, and those of `offered` that it takes."""
    try:
        factory = pkgutil.resolve_name(str(section.target))
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Cannot import the _target_ {section.target}: {error}.") from None
    if not callable(factory):
        raise UserError(f"The _target_ {section.target} must be a class or a function.")
    signature = inspect.signature(factory)
    arguments = {key: value for key, value in offered.items() if key in signature.parameters}
    arguments |= section.model_extra or {}
    try:
        signature.bind(**arguments)
    except TypeError as error:
        takes = ", ".join(signature.parameters) or "no arguments"
        raise UserError(f"Cannot build {section.target}: {error}. It takes {takes}.") from None
    return factory(**arguments)


def _is_pygs_own(step: Pluggable) -> bool:
    module, _, name = str(step.target).rpartition(".")
    return module == "torch_geometric.transforms" and name.isalnum() and name[0].isupper()


def _compute(graphs: Graphs, steps: Sequence[Pluggable]) -> dict[str, np.ndarray]:
    added: list[list[np.ndarray]] = []
    for graph, columns in enumerate(_attempts(graphs, steps)):
        if isinstance(columns, str):
            raise UserError(f"Graph {graph}: {columns}")
        added.append(columns)
        if [part.shape[1] for part in columns] != [part.shape[1] for part in added[0]]:
            raise UserError(f"The transforms give graph {graph} other columns than graph 0.")
    return dict(zip(("nodes", "edges"), map(np.vstack, zip(*added, strict=True)), strict=True))


def _attempts(graphs: Graphs, steps: Sequence[Pluggable]) -> Iterator[list[np.ndarray] | str]:
    """Yield each graph's new node and edge columns, or a message if the transforms fail on it."""
    import torch

    from ngnn.data.pyg import to_pyg

    transforms = [build(step) for step in steps]
    nodes, edges = Features.of(len(graphs.degree)), Features.of(len(graphs.neighbour))
    bare = to_pyg(replace(graphs, nodes=nodes, edges=edges))
    for graph, data in enumerate(tqdm(bare, "Transforming", delay=2, disable=None)):
        try:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(0)  # so that random signs are reproducible
                columns = _columns(data, transforms)
        except (ValueError, RuntimeError, TypeError, AssertionError, IndexError) as error:
            yield f"dataset.transforms failed on its {graphs.num_nodes[graph]} nodes: {error!r}"
        else:
            yield columns


def _columns(data: Any, transforms: Sequence[Callable[[Any], Any]]) -> list[np.ndarray]:
    """Return the node and edge columns that the transforms add to one graph."""
    import torch

    edge_index, num_nodes = data.edge_index, data.num_nodes
    for transform in transforms:
        data = transform(data)
    if data.num_nodes != num_nodes or not torch.equal(data.edge_index, edge_index):
        raise ValueError("a transform may add features, but not change nodes or edges")
    nodes, edges = [torch.zeros(num_nodes, 0)], [torch.zeros(edge_index.shape[1], 0)]
    for key, value in sorted(data.items()):
        if torch.is_tensor(value) and key != "edge_index":
            (edges if key.startswith("edge_") else nodes).append(value)
    columns = [torch.column_stack(part).float().numpy(force=True) for part in (nodes, edges)]
    if len(nodes) == len(edges) == 1:
        raise ValueError("nothing was added; transforms see the structure, not the features")
    if not all(np.isfinite(part).all() for part in columns):
        raise ValueError("the result is not finite")
    return columns
