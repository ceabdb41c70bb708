"""Builds a model and its batcher, and checks them before their first use."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from ngnn.batch.batcher import Batcher
from ngnn.batch.writer import Placement
from ngnn.config.model_builder import ModelBuilder
from ngnn.data.graphs import Graphs, Summary
from ngnn.engine.fast_paths import FastPaths
from ngnn.engine.sharing_check import check_sharing
from ngnn.nn import Scheme
from ngnn.ops import forms


def prepare(
    builder: ModelBuilder,
    model: Scheme | int,
    graphs: Graphs,
    summary: Summary,
    place: Placement,
    cache_dir: Path | None = None,
) -> tuple[Scheme, Batcher]:
    """Build a model and a batcher for it, and enable the device's kernels.

    The batcher has not yet found any copy classes. Call its `prepare` to find them all at once, or
    pack the graphs with `residence.packed`. Otherwise they are found for each batch.

    Args:
        builder: The config and its policy, layer and scheme.
        model: The number of outputs of a new model, or an existing model to use on more graphs.
        graphs: The graphs that the batcher draws its batches from.
        summary: The feature columns and statistics of the graphs that the model is sized for.
        place: The device and type of the batches, and of a new model.
        cache_dir: The folder in which the graphs' encodings are cached, if any.
    """
    offer_kernels(place.device)
    if isinstance(model, int):
        model = builder.model(summary, model).to(place.device, place.dtype)
    return model, builder.batcher(graphs, summary, model, place, cache_dir)


def offer_kernels(device: torch.device) -> None:
    """Enable the Triton kernels on a GPU. Triton comes with the CUDA builds of torch for Linux."""
    if device.type == "cuda" and torch.version.cuda and find_spec("triton"):
        from ngnn.ops import triton

        forms.KERNELS["cuda"] = triton


def check_model(builder: ModelBuilder, model: Scheme, fast: FastPaths, ids: np.ndarray) -> None:
    """Check a GPU's kernels, and what users' own classes declare, on these examples."""
    fast.check_kernels(model, ids)
    if not builder.ours:
        check_sharing(model, fast.batcher, ids)
