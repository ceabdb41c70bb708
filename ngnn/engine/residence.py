"""Decides whether batches are collated from packs on the device, and whether passes are replayed.

A pack holds one graph's batch tensors, built once, so that a batch only has to join packs.
"""

import logging
from pathlib import Path

import numpy as np
import torch

from ngnn.batch.batcher import Batcher
from ngnn.batch.node_batcher import NodeBatcher
from ngnn.batch.packing import Unpackable
from ngnn.config.model_builder import ModelBuilder
from ngnn.engine import replay
from ngnn.engine.fast_paths import FastPaths, require_agreement
from ngnn.nn import Scheme
from ngnn.ops import forms
from ngnn.settings.model import EngineSettings

log = logging.getLogger(__name__)

CHECKED_GRAPHS = 8


def should_pack(settings: EngineSettings, batcher: Batcher, training: bool = True) -> bool:
    """Return whether to pack the graphs. A CPU gains only in training, where each graph recurs."""
    if settings.resident != "auto":
        return settings.resident
    if replay.is_available(batcher.place.device):
        return True
    return training and not isinstance(batcher, NodeBatcher) and batcher.packs_suit_a_cpu()


def packed(
    settings: EngineSettings,
    batcher: Batcher,
    ids: np.ndarray,
    cache_dir: Path | None,
    training: bool = True,
) -> Batcher:
    """Return a batcher with the packs of these examples, or raise `Unpackable` with the reason."""
    device = batcher.place.device
    if not should_pack(settings, batcher, training):
        by_choice = settings.resident is False
        raise Unpackable(
            "engine.resident is false"
            if by_choice
            else "packs would not speed up this model on a CPU"
        )
    if device.type != "cpu" and not forms.needs_inverses(device):
        raise Unpackable("collating on a GPU needs Triton's kernels")
    return batcher.packed(ids, cache_dir)


def why_eager(builder: ModelBuilder, device: torch.device) -> str | None:
    """Return why no pass of this model can be replayed, or None if it can."""
    if not replay.is_available(device):
        return "only a GPU can replay them"
    if not builder.config.engine.replay:
        return "engine.replay is false"
    if builder.config.engine.piece_size:
        return "engine.piece_size cuts each batch into pieces"
    if not builder.pads:
        return "the layer or the scheme does not declare `pads`"
    return None


def for_prediction(
    builder: ModelBuilder, model: Scheme, batcher: Batcher, ids: np.ndarray, cache_dir: Path | None
) -> tuple[Batcher, replay.Recorder | None]:
    """Return the batcher for these examples, and a recorder if their evaluation can be replayed."""
    config, fast = builder.config, FastPaths(batcher, builder.config.engine)
    classes_dir = cache_dir and builder.class_cache(cache_dir)
    fast.check_kernels(model, ids[: config.train.batch_size])
    with fast.falling_back("Collating from packs", "batches that the host builds"):
        try:
            resident = packed(config.engine, batcher, ids, classes_dir, training=False)
        except Unpackable as reason:
            log.debug(f"Batches are built on the host, since {reason}.")
        else:
            with torch.no_grad():
                found, expected = (
                    {"a prediction": model.eval()(each.batch(ids[:CHECKED_GRAPHS], False))[0]}
                    for each in (resident, batcher)
                )
            require_agreement(found, expected)
            eager = why_eager(builder, fast.device)
            return resident, None if eager else replay.Recorder(fast.recording)
    if cache_dir:
        batcher.prepare(classes_dir)
    return batcher, None
