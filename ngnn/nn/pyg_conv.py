"""Wraps PyG's layers for use as base GNNs."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Callable, Collection
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from ngnn.bags import Reads, Tie
from ngnn.batch.block_views import row_graphs
from ngnn.errors import UserError
from ngnn.nn.conv import Conv
from ngnn.nn.features import Edges, one_hot, one_hot_width
from ngnn.ops import Block

log = logging.getLogger(__name__)

BATCH_KEYS = ("batch", "ptr", "batch_size")
"""The arguments that tell a PyG layer which nodes belong to which graph."""
NOT_EDGE_INDEX = (*BATCH_KEYS, "pos", "x_0", "edge_attr", "edge_weight", "hyperedge_index")
WHY_OMITTED = {
    "pos": "ngnn reads no positions. To use them, put them in x.",
    "x_0": "ngnn gives a layer only the current states, and not the initial ones.",
    "edge_attr": "it takes no edge_dim, so it ignores the edges' features. To use them, give its "
    "constructor an edge_dim, or make the argument required.",
}
"""For each optional argument that ngnn does not pass, the reason to give in a warning."""


def takes(module: nn.Module, argument: str) -> bool:
    """Return True if the module's `forward` uses this argument.

    PyG's ready-made models name both `edge_weight` and `edge_attr` in their signatures, and say in
    `supports_edge_weight` and `supports_edge_attr` which of them they use.
    """
    named = argument in inspect.signature(module.forward).parameters
    return named and getattr(module, f"supports_{argument}", True)


def check_call(module: nn.Module, given: Collection[str]) -> None:
    """Raise a `UserError` unless the module accepts `x, edge_index` and the `given` keywords."""
    signature, name = inspect.signature(module.forward), type(module).__name__
    names = list(signature.parameters)
    call = f"{name}.forward({', '.join(names)}) cannot be called with x, edge_index"
    advice = "Wrap it in a module whose forward takes x and edge_index, and supplies the rest."
    if "edge_index" in names[:1] + names[2:] or set(names[1:2]) & set(NOT_EDGE_INDEX):
        raise UserError(f"{call}: its second argument is not the edges. {advice}")
    try:
        signature.bind(None, None, **dict.fromkeys(given))
    except TypeError as error:
        raise UserError(f"{', '.join([call, *given])}: {error}. {advice}") from None


def graph_arguments(batch: Tensor, count: int, names: Collection[str]) -> dict[str, Any]:
    """Return whichever of `batch`, `ptr` and `batch_size` are in `names`, for a sorted `batch`."""
    found: dict[str, Any] = {"batch": batch, "batch_size": count}
    if "ptr" in names:
        found["ptr"] = torch.searchsorted(batch, torch.arange(count + 1, device=batch.device))
    return {name: value for name, value in found.items() if name in names}


@cache
def _warn_omitted(layer: str, argument: str) -> None:
    log.warning(f"{layer}.forward is not given its optional {argument}: {WHY_OMITTED[argument]}")


class PygConv(Conv):
    """Wraps a PyG layer as a `Conv` that runs on single copies.

    The layer is built as `layer(in_channels=..., out_channels=..., **settings)` and called with
    `x, edge_index`. It also gets these arguments if its `forward` names them:

    - `batch`, `ptr` and `batch_size`, in which each subgraph is a graph;
    - `edge_attr`, with its categories one-hot, if it is required or the layer takes `edge_dim`;
    - `edge_weight`, with 0 on the reverse of a one-way edge;
    - `edge_type`, the edges' column of categories.
    """

    stores_messages, counts_repeats = True, False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        edges: Edges,
        layer: Callable[..., nn.Module],
        **settings: Any,
    ) -> None:
        super().__init__()
        self.columns = columns = edges.columns
        has_edge_dim = "edge_dim" in inspect.signature(layer).parameters
        if columns and has_edge_dim:
            settings = {"edge_dim": one_hot_width(columns), **settings}
        self.layer = layer(in_channels=in_channels, out_channels=out_channels, **settings)
        parameters = inspect.signature(self.layer.forward).parameters
        required = {name for name, each in parameters.items() if each.default is each.empty}
        edge_arguments = {
            "edge_attr": columns and (has_edge_dim or "edge_attr" in required),
            "edge_weight": columns.weight_column is not None and takes(self.layer, "edge_weight"),
            "edge_type": takes(self.layer, "edge_type"),
        }
        self.edge_arguments = [name for name, wanted in edge_arguments.items() if wanted]
        self.batch_arguments = [name for name in BATCH_KEYS if takes(self.layer, name)]
        check_call(self.layer, self.edge_arguments + self.batch_arguments)
        for name in WHY_OMITTED:
            omitted = name not in self.edge_arguments and (name != "edge_attr" or columns)
            # Logging is off while ngnn probes a model, and that must not use up the one warning.
            if omitted and takes(self.layer, name) and log.isEnabledFor(logging.WARNING):
                _warn_omitted(type(self.layer).__name__, name)
        if "edge_type" in self.edge_arguments:
            self._check_types()
        views = (row_graphs,) if self.batch_arguments else ()
        self.reads = Reads(edges=bool(self.edge_arguments), tie=Tie.COPY, block_views=views)
        self.out_channels, self.hidden_values = out_channels, 2 * (in_channels + out_channels)

    def _check_types(self) -> None:
        name, vocabulary = type(self.layer).__name__, self.columns.vocabulary or (1,)
        if len(vocabulary) > 1:
            raise UserError(
                f"{name} takes one edge_type, but the edges have {len(vocabulary)} columns of "
                "categories. Use a layer that takes edge_dim and edge_attr."
            )
        if getattr(self.layer, "num_relations", vocabulary[0]) < vocabulary[0]:
            raise UserError(
                f"{name} would miss some types of edge. Set gnn.num_relations={vocabulary[0]}."
            )

    def forward(self, x: Tensor, block: Block) -> Tensor:
        assert block.neighbours.source is not None
        ends = torch.stack([block.neighbours.source.index, block.neighbours.target.index]).long()
        extra = {name: self._edge_argument(name, block) for name in self.edge_arguments}
        inverse = None
        if self.batch_arguments:
            graphs = block.views[row_graphs]
            batch = graphs.graph.index.long()
            if not graphs.is_sorted:  # PyG expects the rows of a graph to be consecutive
                batch, order = batch.sort(stable=True)
                inverse = order.argsort()
                x, ends = x[order], inverse[ends]
            extra |= graph_arguments(batch, int(graphs.graph.num_groups), self.batch_arguments)
        y = self.layer(x, ends, **extra)
        if y.shape[1] != self.out_channels:
            raise UserError(
                f"{type(self.layer).__name__} gave {y.shape[1]} columns for out_channels="
                f"{self.out_channels}. If it has several heads, set gnn.concat=false."
            )
        return y if inverse is None else y[inverse]

    def _edge_argument(self, name: str, block: Block) -> Tensor:
        edges, kind = block.edges, block.neighbours.edge
        assert edges is not None and kind is not None
        if name == "edge_attr":
            return kind.spread(one_hot(edges, self.columns))
        if name == "edge_weight":
            return kind.spread(edges.values)[:, self.columns.weight_column]
        return edges.codes.sum(dim=1)[kind.index]  # 0 where the edges have no categories
