"""Building a model and its batcher."""

from collections.abc import Callable
from functools import partial

import torch

from ngnn.assembly.checks import unused
from ngnn.assembly.parts import (
    BASE_GNN_KEYS,
    arguments_for,
    classes,
    is_plain,
    layout_of,
    order,
    subgraph_pool,
)
from ngnn.bags import NodeDropped
from ngnn.bags.extraction import Extraction
from ngnn.config.root import Config
from ngnn.data.graphs import Graphs, Summary
from ngnn.nn import BaseGNN, Conv, Inputs, Scheme
from ngnn.nn.batcher import Batcher
from ngnn.nn.pyg import PygConv
from ngnn.ops.placement import Placement


def build_model(config: Config, summary: Summary, num_outputs: int) -> Scheme:
    policy, conv, scheme = classes(config)
    encoder, ignored = config.encoder, unused(config)
    inputs = Inputs(
        summary,
        encoder.width,
        xavier=encoder.init == "xavier",
        degrees=not summary.nodes if encoder.degrees is None else encoder.degrees,
        distances=() if "policy.distances" in ignored else tuple(config.policy.distances),
        distance_width=encoder.distance_width,
        marked=policy.marks_root,
        order=order(config),
    )
    make_conv: Callable[..., Conv]
    if issubclass(conv, Conv):
        make_conv = partial(conv, **arguments_for(conv, config.gnn))
    else:
        make_conv = partial(PygConv, layer=conv, **config.gnn.model_extra or {})
    used = {key for key in BASE_GNN_KEYS - {"conv"} if f"gnn.{key}" not in ignored}
    gnn = BaseGNN(make_conv, **config.gnn.model_dump(include=used))
    arguments = arguments_for(scheme, config.aggregation)
    if "subgraph_pool" in arguments:
        arguments["subgraph_pool"] = subgraph_pool(config)
    return scheme(inputs, gnn, num_outputs, **arguments)


def build_extraction(config: Config, summary: Summary) -> Extraction:
    policy = classes(config)[0]
    arguments = arguments_for(policy, config.policy)
    if issubclass(policy, NodeDropped) and not config.policy.copies:
        arguments["copies"] = round(summary.mean_nodes)
    return Extraction(policy(**arguments), layout_of(config) == "aligned", order(config))


def build_batcher(
    config: Config,
    graphs: Graphs,
    summary: Summary,
    model: Scheme,
    device: torch.device,
    dtype: torch.dtype,
    cache: bool = True,
) -> Batcher:
    batcher = Batcher(
        graphs,
        build_extraction(config, summary),
        model,
        Placement(device, dtype),
        sample=1.0 if is_plain(config) else config.policy.sample,
        votes=config.policy.votes,
        **config.engine.model_dump(),
    )
    if cache:
        batcher.prepare(config.cache_dir)
    return batcher
