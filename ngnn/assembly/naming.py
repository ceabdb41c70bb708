"""What the papers call a model."""

from ngnn.assembly.checks import unused
from ngnn.assembly.parts import classes, is_plain, order
from ngnn.config.root import Config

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


def method_name(config: Config) -> str:
    """The model as the papers call it, such as `Nested GIN*` or `DS-GNN (EGO+)`."""
    gnn, policy, scheme = config.gnn, config.policy.name, config.aggregation.name
    base = gnn.label or GNN_TITLES.get(gnn.name, gnn.name.upper())
    base += "*" if gnn.virtual_node and "gnn.virtual_node" not in unused(config) else ""
    if is_plain(config) and scheme == "nested":
        return base
    if scheme == "nested":
        name, usual_policy = f"Nested {base}", "ego"
    else:
        name = SCHEME_TITLES.get(scheme) or getattr(classes(config)[2], "title", scheme)
        usual_policy = USUAL_POLICY.get(scheme, "")
    details = [] if policy == usual_policy else [POLICY_TITLES.get(policy, policy)]
    details += [f"order {order(config)}"] if order(config) > 1 else []
    return f"{name} ({', '.join(details)})" if details else name
