"""From a config to a model and its batcher. A class is given the settings that it names."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import torch
from hydra.utils import get_class

from ngnn.bags import NodeDropped, Policy, Whole
from ngnn.bags.extraction import Extraction
from ngnn.config.base import Pluggable
from ngnn.data.graphs import Graphs, Summary
from ngnn.errors import UserError
from ngnn.nn import GNNAK, PPGN, SSWL, BaseGNN, Conv, Inputs, ReIGN, Scheme
from ngnn.nn.batcher import Batcher
from ngnn.nn.pyg import PygConv
from ngnn.nn.schemes.reign import TERMS, WITHOUT_ROOTS
from ngnn.ops.placement import Placement

if TYPE_CHECKING:
    from ngnn.config.root import Config

AXES = ("policy", "gnn", "aggregation")
BASE_GNN_KEYS = frozenset(field.name for field in fields(BaseGNN))
ALWAYS_READ = {
    "policy": {"distances", "sample", "votes", "order", "layout"},
    "gnn": {"label", *BASE_GNN_KEYS},
    "aggregation": set(),
}
GNN_TITLES = {
    "sage": "GraphSAGE", "graphconv": "GraphConv",
    "k1": "1-GNN", "k12": "1-2-GNN", "k13": "1-3-GNN", "k123": "1-2-3-GNN",
}  # fmt: skip
POLICY_TITLES = {
    "ego": "EGO", "ego_plus": "EGO+", "node_deleted": "ND", "edge_deleted": "ED",
    "node_marked": "NM", "identity": "NULL",
}  # fmt: skip
SCHEME_TITLES = {"gnn_ak_ctx": "GNN-AK-ctx", "gnn_ak_plus": "GNN-AK+", "sswl_plus": "GNN-SSWL+"}
USUAL_POLICY = {
    "gnn_ak": "ego", "gnn_ak_ctx": "ego", "gnn_ak_plus": "ego", "id_gnn": "ego",
    "sswl": "identity", "sswl_plus": "identity",
    "reconstruction": "node_deleted", "drop_gnn": "node_dropped",
}  # fmt: skip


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
        order=_order(config),
    )
    make_conv: Callable[..., Conv]
    if issubclass(conv, Conv):
        make_conv = partial(conv, **_arguments(conv, config.gnn))
    else:
        make_conv = partial(PygConv, layer=conv, **config.gnn.model_extra or {})
    used = {key for key in BASE_GNN_KEYS - {"conv"} if f"gnn.{key}" not in ignored}
    gnn = BaseGNN(make_conv, **config.gnn.model_dump(include=used))
    arguments = _arguments(scheme, config.aggregation)
    if "subgraph_pool" in arguments:
        arguments["subgraph_pool"] = _subgraph_pool(config)
    return scheme(inputs, gnn, num_outputs, **arguments)


def build_extraction(config: Config, summary: Summary) -> Extraction:
    policy = classes(config)[0]
    arguments = _arguments(policy, config.policy)
    if issubclass(policy, NodeDropped) and not config.policy.copies:
        arguments["copies"] = round(summary.mean_nodes)
    return Extraction(policy(**arguments), _layout(config) == "aligned", _order(config))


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
        sample=1.0 if _is_plain(config) else config.policy.sample,
        votes=config.policy.votes,
        **config.engine.model_dump(),
    )
    if cache:
        batcher.prepare(config.cache_dir)
    return batcher


def classes(config: Config) -> tuple[type[Policy], type[torch.nn.Module], type[Scheme]]:
    """The classes of the policy, the convolution and the scheme."""
    return (
        _locate("policy", config.policy.target, Policy),
        _locate("gnn", config.gnn.target, torch.nn.Module),
        _locate("aggregation", config.aggregation.target, Scheme),
    )


def foreign_targets(config: Config) -> list[str]:
    """The named classes that are not this package's public ones, found without importing them."""
    from ngnn import bags, nn

    ours = {f"{package.__name__}.{name}" for package in (bags, nn) for name in package.__all__}
    targets = [getattr(config, axis).target for axis in AXES]
    return [target for target in targets if target and target not in ours]


def method_name(config: Config) -> str:
    """The model as the papers call it, such as `Nested GIN*` or `DS-GNN (EGO+)`."""
    gnn, policy, scheme = config.gnn, config.policy.name, config.aggregation.name
    base = gnn.label or GNN_TITLES.get(gnn.name, gnn.name.upper())
    base += "*" if gnn.virtual_node and "gnn.virtual_node" not in unused(config) else ""
    if _is_plain(config) and scheme == "nested":
        return base
    if scheme == "nested":
        name, usual_policy = f"Nested {base}", "ego"
    else:
        name = SCHEME_TITLES.get(scheme) or getattr(classes(config)[2], "title", scheme)
        usual_policy = USUAL_POLICY.get(scheme, "")
    return name if policy == usual_policy else f"{name} ({POLICY_TITLES.get(policy, policy)})"


def unused(config: Config) -> dict[str, str]:
    """The dotted keys of the model that have no effect, each with the reason."""
    policy, conv, scheme = classes(config)
    reasons = {}
    for axis, cls in zip(AXES, (policy, conv, scheme), strict=True):
        section = getattr(config, axis)
        named = _parameters(cls) if axis != "gnn" or issubclass(cls, Conv) else set()
        for key in type(section).model_fields.keys() - named - ALWAYS_READ[axis]:
            reasons[f"{axis}.{key}"] = f"{axis}={section.name} has no such setting"
        del reasons[f"{axis}.target"]
        reasons.pop(f"{axis}.name", None)

    def ignore(condition: bool, reason: str, *keys: str) -> None:
        reasons.update({key: reason for key in keys if condition and key not in reasons})

    gnn, of_policy = config.gnn, f"policy={config.policy.name}"
    of_scheme = f"aggregation={config.aggregation.name}"
    ignore(True, f"{of_scheme} has no use for it", *(f"gnn.{key}" for key in scheme.ignores))
    ignore(not policy.keeps_root, f"{of_policy} has no root to measure from", "policy.distances")
    of_bags = "policy.sample", "policy.votes", "policy.order", "policy.layout"
    ignore(
        _is_plain(config), f"{of_policy} makes no subgraphs", *of_bags, "aggregation.subgraph_pool"
    )
    ignore(config.policy.sample == 1, "without policy.sample one pass is enough", "policy.votes")
    ignore(3 not in gnn.sets, f"gnn={gnn.name} has no triples", "gnn.triple_type")
    ignore(gnn.residual or gnn.virtual_node, "all layers must have one width", "gnn.first_width")
    no_distances = "policy.distances" in reasons or not config.policy.distances
    ignore(no_distances, "there are no policy.distances", "encoder.distance_width")
    return reasons


def check(config: Config) -> None:
    """Refuse a combination that has no meaning."""
    policy, conv, scheme = classes(config)
    for axis, cls in zip(AXES, (policy, conv, scheme), strict=True):
        _check_extra_keys(axis, getattr(config, axis), cls)
    settings, arguments = config.aggregation, _arguments(scheme, config.aggregation)
    of_policy, of_scheme = f"policy={config.policy.name}", f"aggregation={settings.name}"
    layout = _layout(config)
    has_roots = policy.keeps_root or (policy.node_based and layout == "aligned")
    terms = arguments.get("terms", [])
    on_grid = any(term["term"] not in WITHOUT_ROOTS or term["target"] != "all" for term in terms)
    centre = "subgraph_pool" in arguments and _subgraph_pool(config) == "centre"
    summed = arguments.get("adjacency") == "summed"
    ours = issubclass(conv, Conv) and not issubclass(conv, PPGN)
    vertical = issubclass(scheme, SSWL) or any(TERMS[t["term"]].along == "column" for t in terms)
    rooted = "use ego, ego_plus, node_marked or identity"

    for refused, message in (
        (
            layout not in scheme.layouts or (on_grid and layout != "aligned"),
            f"{of_scheme} needs the full grid of copies; leave policy.layout at aligned.",
        ),
        (
            (scheme.needs_roots or on_grid) and not has_roots,
            f"{of_scheme} needs a root in each subgraph, and {of_policy} has none; {rooted}.",
        ),
        (
            centre and not has_roots,
            f"Centre pooling needs a root in each subgraph, and {of_policy} has none; {rooted}, "
            "or set aggregation.subgraph_pool=mean.",
        ),
        (
            centre and issubclass(scheme, GNNAK),
            f"{of_scheme} takes the centre as its centroid; set aggregation.subgraph_pool=sum.",
        ),
        (
            arguments.get("outer_layers") and not policy.node_based,
            f"aggregation.outer_layers needs one subgraph per node, unlike {of_policy}; {rooted}.",
        ),
        (
            _order(config) > 1 and not scheme.nests,
            f"{of_scheme} does not nest; use nested, ds or id_gnn, or set policy.order=1.",
        ),
        (
            _order(config) > 1 and policy.random,
            f"{of_policy} does not nest; set policy.order=1.",
        ),
        (
            config.gnn.sets and "sets" in scheme.ignores,
            f"gnn={config.gnn.name} pools its sets over whole subgraphs, which {of_scheme} has no "
            "place for; use nested, ds, id_gnn or reconstruction, or gnn=k1.",
        ),
        (
            vertical and issubclass(conv, PPGN),
            f"{of_scheme} passes messages between subgraphs, and gnn=ppgn cannot; use gin or gine.",
        ),
        (
            summed and not ours,
            f"gnn={config.gnn.name} takes no edge weights; set aggregation.adjacency=original.",
        ),
        (
            issubclass(scheme, ReIGN) and not terms,
            f"{of_scheme} needs aggregation.terms, such as [{{term: HL}}, {{term: VG}}].",
        ),
    ):
        if refused:
            raise UserError(message)


def _is_plain(config: Config) -> bool:
    return issubclass(classes(config)[0], Whole)


def _order(config: Config) -> int:
    return 1 if _is_plain(config) else config.policy.order


def _layout(config: Config) -> str:
    return config.policy.layout or classes(config)[2].layouts[0]


def _subgraph_pool(config: Config) -> str:
    """A plain GNN's one subgraph is its graph."""
    settings = config.aggregation
    pool = settings.graph_pool if _is_plain(config) else settings.subgraph_pool
    return "centre" if pool == "center" else pool


def _locate(axis: str, target: str | None, base: type) -> Any:
    try:
        cls = get_class(target or "")
    except (ImportError, ValueError) as error:
        cause = error.__cause__ or error
        raise UserError(f"{axis}._target_={target} is not a class that imports: {cause}") from None
    if not issubclass(cls, base):
        raise UserError(f"{axis}._target_={target} must be a subclass of {base.__name__}.")
    return cls


@cache
def _parameters(cls: type) -> frozenset[str]:
    return frozenset(inspect.signature(cls).parameters)


def _arguments(cls: type, section: Pluggable) -> dict[str, Any]:
    declared = section.model_dump(include=set(_parameters(cls)) - {"name", "target"})
    return declared | (section.model_extra or {})


def _check_extra_keys(axis: str, section: Pluggable, cls: type) -> None:
    try:
        inspect.signature(cls).bind_partial(**section.model_extra or {})
    except TypeError as error:
        raise UserError(f"{axis}={cls.__name__} {error}.") from None
