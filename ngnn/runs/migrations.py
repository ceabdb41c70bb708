"""Records of earlier formats, brought up to today's as they are read. Files are never rewritten."""

from typing import Any

from ngnn.config.root import flatten

Content = dict[str, Any]


def upgraded(content: Content, file_name: str) -> Content:
    return _from_format_1(content, file_name) if content.get("format_version") == 1 else content


def _from_format_1(content: Content, file_name: str) -> Content:
    """It named no kind, and lacked the settings that now tell its runs from today's defaults."""
    kinds = {"run.json": "manifest", "failed.json": "failure", "ensemble.json": "ensemble"}
    kind = kinds.get(file_name, "lab" if "task" in content else "training")
    job = content["job"] if kind == "manifest" else content
    if kind != "ensemble":
        settings, config = job["settings"], content.get("config", {})
        settings |= _settings_since_format_1(settings)
        for key, value in _settings_since_format_1(flatten(config)).items():
            section, name = key.split(".")
            config[section][name] = value
        if settings.get("dataset.exclusion") == "listed":  # the only way that QM9 is read now
            del settings["dataset.exclusion"]
        if kind == "manifest":  # its config is built again
            config["dataset"].pop("exclusion", None)
        # Errors in different units were averaged as they came, and chose the epoch.
        raw_mean = (
            content.get("metric") in ("mae", "rmse") and len(job["dataset"].get("targets", ())) > 1
        )
        settings |= {"code.revision": 0 if raw_mean else 1, "code.source": None}
    return content | {"kind": kind, "format_version": 2}


def _settings_since_format_1(settings: Content) -> Content:
    added: Content = {}
    if "train.epochs" in settings:
        added["train.norm_statistics"] = "running"
    if settings.get("train.limit"):
        added["train.limit_to"] = "first"
    if "gnn.train_eps" in settings and "gnn.eps" not in settings:
        added["gnn.eps"] = 0.0
    if settings.get("aggregation.subgraph_pool") == "center":
        added["aggregation.subgraph_pool"] = "centre"
    return added
