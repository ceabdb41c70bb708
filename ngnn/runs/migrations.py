"""Upgrades records of earlier formats as they are read. The files are never rewritten."""

from typing import Any

from ngnn.settings.model import AXES
from ngnn.settings.root import flatten

Content = dict[str, Any]

_MLP = ["linear", "norm", "relu", "linear"]
PART_DEFAULTS: dict[str, Content] = {
    "policy": {"hops": 3, "delete": False},
    "gnn": {"mlp": _MLP, "eps": 0.0, "train_eps": True, "edge_features": False, "blocks": 4},
    "aggregation": {
        "subgraph_pool": "mean", "graph_pool": "mean", "outer_layers": 0,
        "head": ["linear:2x", "relu"], "set_widths": [64, 64], "set_encoder": "equivariant",
        "node_pool": "mean", "adjacency": "original", "maps": _MLP, "row_terms": True,
        "inner_layers": 1, "parts": ["centroid", "subgraph"], "join": "concat", "gate_width": 0,
        "max_distance": 5, "root_term": False, "head_dropout": 0.5, "side_weight": 0.25,
    },
    "ngnn.nn.DS": {"subgraph_pool": "sum"},
    "ngnn.nn.IDGNN": {"graph_pool": "sum"},
    "ngnn.nn.GNNAK": {
        "subgraph_pool": "sum", "graph_pool": "sum", "head": ["linear:nobias", "norm", "relu"],
    },
}  # fmt: skip
"""The defaults at the time of format 1, by config group, and by class where a class had its own."""


def upgraded(content: Content, file_name: str) -> Content:
    """Return a record's JSON in the current format. This may modify `content` in place."""
    return _from_format_1(content, file_name) if content.get("format_version") == 1 else content


def _from_format_1(content: Content, file_name: str) -> Content:
    """Add what format 1 lacked: the record's kind, its defaults, and settings introduced since."""
    kinds = {"run.json": "manifest", "failed.json": "failure", "ensemble.json": "ensemble"}
    kind = kinds.get(file_name, "lab" if "task" in content else "training")
    job = content["job"] if kind == "manifest" else content
    if kind != "ensemble":
        settings, config = job["settings"], content.get("config", {})
        settings |= _implied_settings(settings)
        for key, value in _implied_settings(flatten(config)).items():
            section, name = key.split(".")
            config[section][name] = value
        if settings.get("dataset.exclusion") == "listed":  # the only way that QM9 is read now
            del settings["dataset.exclusion"]
        if kind == "manifest":  # a manifest's config is used to rebuild the models
            config["dataset"].pop("exclusion", None)
            for axis in AXES:  # drop keys that had no effect then, since they may have one now
                config[axis] = {k: v for k, v in config[axis].items() if f"{axis}.{k}" in settings}
        defaults = {
            f"{axis}.{key}": value
            for axis in AXES
            for name in (axis, settings.get(f"{axis}._target_"))
            for key, value in PART_DEFAULTS.get(name, {}).items()
            if f"{axis}.{key}" in settings
        }
        job |= {} if kind == "lab" else {"defaults": defaults}
        # Format 1 chose the epoch by the plain mean of several targets' errors, whatever the units.
        # Revision 0 marks such a run, whose results the current code would not reproduce.
        raw_mean = (
            content.get("metric") in ("mae", "rmse") and len(job["dataset"].get("targets", ())) > 1
        )
        settings |= {"code.revision": 0 if raw_mean else 1, "code.source": None}
    return content | {"kind": kind, "format_version": 2}


def _implied_settings(settings: Content) -> Content:
    """Return the new or respelled settings that describe what a run of format 1 did."""
    added: Content = {}
    if "train.epochs" in settings:
        added["train.norm_statistics"] = "running"
    if settings.get("train.limit"):
        added["train.limit_to"] = "first"
    if settings.get("dataset.reader") in ("tu", "pyg"):
        added["dataset.directed"] = True  # the fingerprint tells if this changes the data
    if settings.get("gnn._target_") == "ngnn.nn.GIN":
        added["gnn.edge_features"] = False
    if "gnn.train_eps" in settings and "gnn.eps" not in settings:
        added["gnn.eps"] = 0.0
    if settings.get("aggregation.subgraph_pool") == "center":
        added["aggregation.subgraph_pool"] = "centre"
    return added
