"""Checks that a user's layer or scheme gives the same results with and without shared rows."""

import logging
from collections.abc import Callable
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
from ngnn.config.model_builder import ModelBuilder
from ngnn.engine.model_copy import model_copy
from ngnn.errors import UserError
from ngnn.nn import Scheme

log = logging.getLogger(__name__)

MOST_CHECKED_COPIES = 50_000
COMPARED_BATCH_SIZE = 8
"""The size of the batch whose first prediction is compared with that example's prediction alone."""


def warn_unread_edges(builder: ModelBuilder, batcher: Batcher) -> None:
    if batcher.store.graphs.edges.columns and not batcher.needs.reads.edges:
        log.warning(
            f"{builder.combination.options['gnn']} does not read edge features, so graphs that "
            "differ only in them, such as in a bond's type or an edge's weight or direction, get "
            "one prediction. gnn=gine reads them."
        )


def check_sharing(model: Scheme, batcher: Batcher, ids: np.ndarray) -> None:
    """Raise if a prediction depends on whether rows are shared, or on the rest of the batch.

    The former happens when a layer reads more than it declares, or inherits a wrong declaration.
    """
    ids, batcher = batcher.within_copies(ids, MOST_CHECKED_COPIES), copy(batcher)
    batcher.piece_size = None

    def compare(dtype: torch.dtype) -> None:
        batcher.place = replace(batcher.place, dtype=dtype)
        if batcher.shares:
            _compare_sharing(model, batcher, ids)
        _compare_alone(model, batcher, np.sort(ids[:COMPARED_BATCH_SIZE]))

    try:
        compare(torch.float64)
    except RuntimeError:  # a layer may make float32 tensors of its own
        compare(torch.float32)


def _compare_alone(model: Scheme, batcher: Batcher, ids: np.ndarray) -> None:
    """Raise if an example's prediction changes when other examples join its batch.

    The example comes first, so that a random policy draws the same subgraphs in both batches.
    """
    orders = [ids] if batcher.store.extraction.policy.random else [ids, ids[::-1].copy()]
    for order in orders if len(ids) > 1 else ():
        alone, among = (_predict(model, batcher, each) for each in (order[:1], order))
        if _agree(alone, among[:1]):
            continue
        if not _agree(alone, _predict(model, batcher, order[:1], redraw=True)):
            return  # it draws random numbers in evaluation too, so there is nothing to compare
        name = _mixing_module(model, batcher, order)
        raise UserError(
            f"{type(model.get_submodule(name)).__name__} (the module {name or 'itself'!r}) mixes "
            "the graphs of a batch: a prediction changes with the other graphs, and so with "
            "train.eval_batch_size. Attend, pool and normalise within each subgraph or graph. A "
            "PyG layer is told each row's subgraph if its forward has an argument named `batch`."
        )


def _mixing_module(model: Scheme, batcher: Batcher, ids: np.ndarray) -> str:
    """Return the first module whose output for the same input changes when graphs are added."""

    def rows(ids: np.ndarray) -> dict[str, list[Tensor]]:
        found: dict[str, list[Tensor]] = {}

        def note(name: str, module: nn.Module, inputs: Any, output: Any) -> None:
            if _is_matrix(output):  # project each row to one number
                both = [x.double() for x in (*inputs[:1], output) if _is_matrix(x)]
                found.setdefault(name, [x @ torch.arange(x.shape[1]).to(x).cos() for x in both])

        _predict(model, batcher, ids, note=note)
        return found

    def within(few: Tensor, many: Tensor) -> bool:
        many = many.sort().values
        above = torch.searchsorted(many, few).clamp(max=len(many) - 1)
        either = torch.stack([many[above], many[above - 1]])
        nearest = either.gather(0, (either - few).abs().argmin(0, keepdim=True))[0]
        return _agree(few.to(batcher.place.dtype), nearest.to(batcher.place.dtype))

    alone, among = rows(ids[:1]), rows(ids)
    for name in (name for name in alone if name in among):
        *same_input, same_output = map(within, alone[name], among[name])
        if same_input == [True] and not same_output:
            return name
    return ""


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


def _outputs(
    model: Scheme, batcher: Batcher, ids: np.ndarray, training: bool, share: bool
) -> dict[str, Tensor]:
    """Return each module's column minima and maxima, which sharing must not change.

    The key `""` holds the model's prediction.
    """
    found: dict[str, Tensor] = {}

    def note(name: str, module: nn.Module, inputs: Any, output: Any) -> None:
        if _is_matrix(output):
            found.setdefault(name, torch.stack(output.aminmax(dim=0)))

    prediction = _predict(model, batcher, ids, training, share, note)
    return found | {"": prediction}


@torch.no_grad()
def _predict(
    model: Scheme,
    batcher: Batcher,
    ids: np.ndarray,
    training: bool = False,
    share: bool = True,
    note: Callable[..., None] | None = None,
    redraw: bool = False,
) -> Tensor:
    """Return the prediction of a copy of the model.

    `note` is a forward hook for every module, which also takes the module's name as its first
    argument. With `redraw`, the model draws other random numbers than usual.
    """
    bag = batcher.batch(ids, training, share=share)
    with model_copy(model, batcher.place.device) as model, ExitStack() as hooks:
        model.to(batcher.place.dtype).train(training)
        for name, module in model.named_modules():
            if note and name and not isinstance(bag, Pieces):
                hooks.enter_context(module.register_forward_hook(partial(note, name)))
        for parameter in model.parameters():
            # A parameter that starts at zero would hide the terms that it multiplies.
            if not (nn.parameter.is_lazy(parameter) or parameter.any()):
                parameter.uniform_(0.1, 0.2)
        for device in {torch.device("cpu"), batcher.place.device} if redraw else ():
            torch.rand(1, device=device)  # what the model draws next is different
        return model(bag).prediction


def _is_matrix(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dim() == 2 and len(value) > 0


def _agree(first: Tensor, second: Tensor) -> bool:
    relative, absolute = (1e-6, 1e-8) if first.dtype == torch.float64 else (1e-3, 1e-3)
    return torch.allclose(first, second, relative, absolute, equal_nan=True)
