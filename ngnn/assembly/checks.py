"""Which settings have no effect on a model, and which combinations have no meaning."""

import inspect

from ngnn.assembly.parts import (
    AXES,
    BASE_GNN_KEYS,
    arguments_for,
    classes,
    is_plain,
    layout_of,
    order,
    parameters,
    subgraph_pool,
)
from ngnn.bags import EdgeDeleted, Identity, NodeDropped, NodeMarked
from ngnn.config.base import Pluggable
from ngnn.config.model import GnnSettings
from ngnn.config.root import Config
from ngnn.errors import UserError
from ngnn.nn import GNNAK, PPGN, SSWL, Conv, ReIGN
from ngnn.nn.schemes.reign import TERMS, WITHOUT_ROOTS

ALWAYS_READ = {
    "policy": {"distances", "sample", "votes", "order", "layout"},
    "gnn": {"label", *BASE_GNN_KEYS},
    "aggregation": set(),
}


def unused(config: Config) -> dict[str, str]:
    """The dotted keys of the model that have no effect, each with the reason."""
    policy, conv, scheme = classes(config)
    reasons = {}
    for axis, cls in zip(AXES, (policy, conv, scheme), strict=True):
        section = getattr(config, axis)
        named = parameters(cls) if axis != "gnn" or issubclass(cls, Conv) else set()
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
        is_plain(config), f"{of_policy} makes no subgraphs", *of_bags, "aggregation.subgraph_pool"
    )
    ignore(config.policy.sample == 1, "without policy.sample one pass is enough", "policy.votes")
    ignore(3 not in gnn.sets, f"gnn={gnn.name} has no triples", "gnn.triple_type")
    ignore(gnn.residual or gnn.virtual_node, "all layers must have one width", "gnn.first_width")
    no_distances = "policy.distances" in reasons or not config.policy.distances
    ignore(no_distances, "there are no policy.distances", "encoder.distance_width")
    no_set_layers = not config.aggregation.set_widths
    ignore(no_set_layers, "aggregation.set_widths is empty", "aggregation.set_encoder")
    every_node_stays = policy in (Identity, NodeMarked, EdgeDeleted, NodeDropped)
    if every_node_stays and len(scheme.layouts) > 1 and not issubclass(scheme, ReIGN):
        ignore(True, f"{of_policy} keeps every node, so both layouts are one", "policy.layout")
    return reasons


def check(config: Config) -> None:
    """Refuse a combination that has no meaning."""
    policy, conv, scheme = classes(config)
    for axis, cls in zip(AXES, (policy, conv, scheme), strict=True):
        _check_extra_keys(axis, getattr(config, axis), cls)
    if not issubclass(conv, Conv):
        _try_foreign_layer(conv, config.gnn)
    settings, arguments = config.aggregation, arguments_for(scheme, config.aggregation)
    of_policy, of_scheme = f"policy={config.policy.name}", f"aggregation={settings.name}"
    layout = layout_of(config)
    has_roots = policy.node_based and (policy.keeps_root or layout == "aligned")
    terms = arguments.get("terms", [])
    on_grid = any(term["term"] not in WITHOUT_ROOTS or term["target"] != "all" for term in terms)
    centre = "subgraph_pool" in arguments and subgraph_pool(config) == "centre"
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
            order(config) > 1 and not scheme.nests,
            f"{of_scheme} does not nest; use nested, reconstruction, ds or id_gnn, "
            "or set policy.order=1.",
        ),
        (
            order(config) > 1 and policy.random,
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


def _check_extra_keys(axis: str, section: Pluggable, cls: type) -> None:
    try:
        inspect.signature(cls).bind_partial(**section.model_extra or {})
    except TypeError as error:
        raise UserError(f"{axis}={cls.__name__} {error}.") from None


def _try_foreign_layer(layer: type, section: GnnSettings) -> None:
    """PyG's layers take any keyword in their signature, so only building one shows a mistake."""
    try:
        layer(in_channels=section.width, out_channels=section.width, **section.model_extra or {})
    except (TypeError, ValueError) as error:
        raise UserError(f"gnn._target_={section.target} cannot be built: {error}") from None
