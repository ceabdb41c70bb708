"""What is checked before the first epoch."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ngnn.batch.batcher import Batcher
from ngnn.batch.pieces import Pieces
from ngnn.config.blueprint import Blueprint
from ngnn.data import Dataset, Split
from ngnn.errors import UserError
from ngnn.nn import Scheme
from ngnn.settings.root import Config
from ngnn.training.fast_paths import FastPaths
from ngnn.training.objective import Objective
from ngnn.training.processes import Processes
from ngnn.training.replay import worth_replaying
from ngnn.training.runtime import Runtime
from ngnn.training.scoring import training_ids
from ngnn.training.trainer import draw_batches, epoch_order
from ngnn.training.trial import trial_copy

log = logging.getLogger(__name__)

MOST_CHECKED_COPIES = 50_000


def run(
    blueprint: Blueprint,
    dataset: Dataset,
    splits: Mapping[int, Split],
    model: Scheme,
    batcher: Batcher,
    runtime: Runtime,
) -> FastPaths:
    """All the checks of a training job. Gives the fast paths that passed theirs."""
    config, fast = blueprint.config, FastPaths(batcher, blueprint.config.engine)
    ids = {fold: training_ids(dataset, split, config.train) for fold, split in splits.items()}
    steps = {
        fold: partial(_steps, ids[fold], batcher, config, fold, runtime.processes)
        for fold in splits
    }
    first = next(steps[min(splits)]())
    if runtime.processes.leads:
        _mention_unread_edges(blueprint, batcher)
    fast.check_kernels(model, first)
    for each in steps.values():
        batcher.require_room(each(), config.train.batch_size)
    if not blueprint.ours:
        check_sharing(model, batcher, first)
    y, bounds = dataset.y[ids[min(splits)]], dataset.bounds_of(ids[min(splits)])
    objective = Objective.fit(dataset.targets, config.train, y, bounds)
    labels = objective.labels(dataset.y[first], dataset.bounds_of(first))
    labels = labels.to(runtime.device, runtime.dtype)
    pad_if_wanted(fast, blueprint, model, objective, first, labels, runtime)
    return fast


def pad_if_wanted(
    fast: FastPaths,
    blueprint: Blueprint,
    model: Scheme,
    objective: Objective,
    ids: np.ndarray,
    labels: Tensor,
    runtime: Runtime,
) -> None:
    """Replay or compile the step, as the settings ask and as these first graphs allow."""
    engine, alone = blueprint.config.engine, runtime.processes.size == 1
    if engine.compile and not alone:
        raise UserError("The step is not compiled under torchrun; leave engine.compile out.")
    possible = runtime.device.type == "cuda" and alone and blueprint.pads and not engine.piece_size
    replay = engine.replay and possible and worth_replaying(fast.batcher, ids)
    if engine.compile:
        log.info("Compiling the training step.")
    if replay or engine.compile:
        fast.pad(model, objective, ids, labels, replay=replay, compile=engine.compile)


def _steps(
    ids: np.ndarray, batcher: Batcher, config: Config, fold: int, processes: Processes
) -> Iterator[np.ndarray]:
    """Each process's share of each batch that a fold will train on."""
    for epoch in range(config.train.epochs):
        order = epoch_order(config.seed, fold, epoch)
        for batch in draw_batches(ids, config.train, order, batcher.item_of):
            yield from (
                batch[rank :: processes.size] for rank in range(min(processes.size, len(batch)))
            )


def _mention_unread_edges(blueprint: Blueprint, batcher: Batcher) -> None:
    if batcher.store.graphs.edges.columns and not batcher.needs.reads.edges:
        log.warning(
            f"{blueprint.combination.options['gnn']} does not read edge features, so graphs that "
            "differ only in them, such as in a bond's type or an edge's weight or direction, get "
            "one prediction. gnn=gine reads them."
        )


def check_sharing(model: Scheme, batcher: Batcher, ids: np.ndarray) -> None:
    """Stop if the model gives another result on shared rows than on single copies.

    That happens when a layer reads more than it declares, or inherits a declaration.
    """
    if not batcher.shares:
        return
    ids, batcher = batcher.within_copies(ids, MOST_CHECKED_COPIES), copy(batcher)
    batcher.place, batcher.piece_size = replace(batcher.place, dtype=torch.float64), None
    try:
        _compare_sharing(model, batcher, ids)
    except RuntimeError:  # a layer may make float32 tensors of its own
        batcher.place = replace(batcher.place, dtype=torch.float32)
        _compare_sharing(model, batcher, ids)


def _compare_sharing(model: Scheme, batcher: Batcher, ids: np.ndarray) -> None:
    for training in (False, True):
        shared, single = (_outputs(model, batcher, ids, training, share) for share in (True, False))
        if _agree(shared[""], single[""]):
            continue
        name = next(
            name for name in shared if name in single and not _agree(shared[name], single[name])
        )
        raise UserError(
            f"{type(model.get_submodule(name)).__name__} (the module {name or 'itself'!r}) gives "
            "other results on shared rows than on single copies, so it uses more than its `reads` "
            "says, which a subclass inherits. Declare all that it reads, and pass `size` to its "
            "batch norms. With `reads = Reads(edges=True, tie=Tie.COPY)` it runs on single copies."
        )


@torch.no_grad()
def _outputs(
    model: Scheme, batcher: Batcher, ids: np.ndarray, training: bool, share: bool
) -> dict[str, Tensor]:
    """The range of each column of each module's output, which sharing keeps; then the result."""
    found: dict[str, Tensor] = {}

    def note(name: str, module: nn.Module, inputs: Any, output: Any) -> None:
        if isinstance(output, Tensor) and output.dim() == 2 and len(output):
            found.setdefault(name, torch.stack(output.aminmax(dim=0)))

    bag = batcher.batch(ids, training, share=share)
    with trial_copy(model, batcher.place.device) as model, ExitStack() as hooks:
        model.to(batcher.place.dtype).train(training)
        for name, module in model.named_modules():
            if name and not isinstance(bag, Pieces):
                hooks.enter_context(module.register_forward_hook(partial(note, name)))
        for parameter in model.parameters():
            if not parameter.any():  # a gate that starts shut would hide what lies behind it
                parameter.uniform_(0.1, 0.2)
        prediction = model(bag).prediction
    return found | {"": prediction}


def _agree(first: Tensor, second: Tensor) -> bool:
    relative, absolute = (1e-6, 1e-8) if first.dtype == torch.float64 else (1e-3, 1e-3)
    return torch.allclose(first, second, relative, absolute, equal_nan=True)
