"""Loads a data set to train on, or new graphs with the features that a trained model expects."""

import importlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from ngnn.data import account, targets, transforms
from ngnn.data.chem import descriptors
from ngnn.data.dataset import Dataset, NewGraphs, Target
from ngnn.data.edge_list import new_network, stored_networks
from ngnn.data.edge_lists import EdgeList
from ngnn.data.encoding import EdgeListEncoding, FeatureEncoding, LinkEncoding, SmilesEncoding
from ngnn.data.formats import graph6, smiles, tu
from ngnn.data.garbage import collection_paused
from ngnn.data.links.network import Network
from ngnn.data.tabular import stored_tables
from ngnn.data.tabular.text import list_first
from ngnn.errors import UserError
from ngnn.settings import Pluggable
from ngnn.settings.data import OWN_READERS, DatasetSettings

log = logging.getLogger(__name__)

# The function of each reader. They are imported on demand, since some need slow libraries.
READERS = {
    "tu": "formats.tu.load",
    "smiles": "formats.smiles.load",
    "chembl": "formats.smiles.load_chembl",
    "graph6": "formats.graph6.load",
    "sr25": "formats.graph6.load_sr25",
    "graph8c": "formats.graph6.load_graph8c",
    "brec": "benchmarks.brec_pairs.load",
    "pyg": "formats.pyg_dataset.load",
    "ogb": "benchmarks.ogb.load",
    "zinc": "benchmarks.zinc.load",
    "peptides": "benchmarks.peptides.load",
    "qm9": "benchmarks.qm9.load",
    "csl": "benchmarks.csl.load",
    "exp": "benchmarks.exp.load_exp",
    "cexp": "benchmarks.exp.load_cexp",
    "counting": "benchmarks.counting.load",
    "node_counting": "benchmarks.node_counting.load",
    "planetoid": "benchmarks.planetoid.load",
    "airports": "benchmarks.airports.load",
    "seal": "benchmarks.seal.load",
    "edges": "formats.edges.load",
}


def load(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    """Read the data set that the settings name.

    Args:
        settings: The `dataset` section of a config.
        data_dir: The folder of the benchmarks' raw files. Missing ones are downloaded into it.
        cache_dir: The folder in which parsed data sets are cached.

    Returns:
        The data set, with the chosen targets, descriptors and transforms.
    """
    dataset = _read(settings, data_dir, cache_dir)
    if settings.level != "link" and (is_own(settings) or settings.positive):
        dataset = targets.with_positive_last(dataset, settings.positive)
    if settings.level != "link" and (is_own(settings) or settings.scale):
        dataset = targets.with_scale(dataset, settings.scale)
    if is_own(settings) or dataset.repeats:
        log.info("%s:\n  %s", settings.path or dataset.name, "\n  ".join(account.describe(dataset)))
        _warn_of_split_overlap(dataset.repeats)
    dataset = descriptors.attach(dataset, settings, cache_dir)
    return _transformed(targets.with_metric(dataset, settings.metric), settings, cache_dir)


def load_as_trained(
    settings: DatasetSettings,
    data_dir: Path,
    cache_dir: Path,
    trained: Sequence[Target],
    encoding: FeatureEncoding,
) -> Dataset:
    """Read a stored run's data set again, with that run's classes, features and folds."""
    unit = settings.unit
    if is_own(settings):
        settings = stored_tables.as_trained(settings, trained, encoding)
    if isinstance(encoding, EdgeListEncoding):
        settings = stored_networks.as_trained(settings, trained, encoding)
    dataset = targets.ordered_as(_read(settings, data_dir, cache_dir), trained)
    dataset = stored_tables.restored(dataset, unit, encoding)
    dataset = descriptors.attach(dataset, settings, cache_dir, encoding)
    return _transformed(dataset, settings, cache_dir)


@collection_paused()
def _read(settings: DatasetSettings, data_dir: Path, cache_dir: Path) -> Dataset:
    if settings.path and settings.reader not in ("smiles", "tu", "graph6", "edges"):
        raise UserError(
            f"dataset={settings.name} does not read dataset.path. For your own file, "
            "choose dataset=smiles, dataset=edges, dataset=tu or dataset=graph6."
        )
    module, _, function = READERS[settings.reader].rpartition(".")
    read = getattr(importlib.import_module(f"ngnn.data.{module}"), function)
    dataset: Dataset = read(settings, data_dir, cache_dir)
    if settings.level == "node" and dataset.level != "node":
        raise UserError(
            f"dataset={settings.name} has no labels for nodes. With dataset.level=node, use "
            "dataset=node_counting, cora, citeseer, airports, edges or pyg."
        )
    if settings.level == "graph" and dataset.level == "node":
        raise UserError(f"The labels of {settings.name} belong to nodes; set dataset.level=node.")
    if dataset.skipped:
        count, examples = len(dataset.skipped), list_first(dataset.skipped)
        log.warning(f"Left out {count} unreadable records:\n{examples}")
    if settings.level == "link":
        return Network.from_dataset(dataset, settings.bipartite, is_own(settings))
    return targets.select(dataset, settings.targets)


def _transformed(dataset: Dataset, settings: DatasetSettings, cache_dir: Path) -> Dataset:
    """Apply `dataset.transforms`, and complete the encoding that a run will store."""
    steps = [step.model_dump(mode="json", by_alias=True) for step in settings.transforms]
    encoding = dataset.encoding or tu.encoding_of(dataset.graphs)
    encoding = encoding.updated(revision=encoding.REVISION, transforms=steps)
    if isinstance(encoding, SmilesEncoding):
        encoding = encoding.updated(elements=smiles.elements(dataset.graphs))
    graphs = transforms.apply(dataset.graphs, settings.transforms, cache_dir)
    return replace(dataset, graphs=graphs, encoding=encoding)


def is_own(settings: DatasetSettings) -> bool:
    """Return whether the data are a user's own, rather than a benchmark.

    The reader decides, except for `tu`, which reads both kinds.
    """
    return tu.is_own(settings) if settings.reader == "tu" else settings.reader in OWN_READERS


def _warn_of_split_overlap(counts: dict[str, int]) -> None:
    both = [f"{n} {key.replace('_', ' ')}" for key, n in counts.items() if key[:3] == "in_" and n]
    if both:
        log.warning(
            f"dataset.split_column puts molecules on both sides, which inflates the scores: "
            f"{', '.join(both)}."
        )


def load_new(
    source: Any,
    encoding: FeatureEncoding,
    smiles_column: str | None = None,
    trust: bool = False,
    decimal: str | None = None,
    sheet: str | None = None,
) -> NewGraphs:
    """Read graphs to predict on, and give them the feature columns of a run's training data.

    Args:
        source: A path, SMILES, RDKit molecules, a data frame or PyG graphs. For a model of an edge
            list, the path of one, or that and the path of a table of nodes.
        encoding: The encoding of the training data.
        smiles_column: The column of molecules, if it is named neither as in training nor `smiles`.
        trust: Allows transforms other than PyG's own. A run folder names them, and they run code.
        decimal: The decimal mark in columns of descriptors.
        sheet: The sheet to read, if the file is a workbook.

    Returns:
        The graphs that could be read, and the reason for each row that could not.
    """
    steps = [Pluggable.model_validate(step) for step in encoding.transforms]
    if not trust:
        transforms.refuse_foreign(steps)
    assert not isinstance(encoding, LinkEncoding)
    path, columns = Path(source) if isinstance(source, PathLike) else None, list[str]()
    if isinstance(encoding, SmilesEncoding):
        columns = [smiles_column] if smiles_column else [encoding.smiles_column, "smiles"]
    if isinstance(encoding, EdgeListEncoding):
        files = new_network.NetworkFiles.of(source)
        path, new = files.edges, new_network.read_new(files, encoding)
    elif path is None:
        from ngnn.data.formats import objects  # imports pandas and torch

        new = objects.read_new(source, columns, encoding)
    elif isinstance(encoding, SmilesEncoding):
        new = smiles.read_new(path, columns, encoding, sheet)
    elif path.is_file() and not tu.feature_widths(encoding):
        new = graph6.read_new(path)
        new = replace(new, graphs=EdgeList.of(new.graphs).graphs(encoding.edge_forms or ()))
    else:
        new = tu.read_new(path, encoding)
    new = new.without(transforms.failures(new.graphs, steps))
    if isinstance(encoding, SmilesEncoding) and encoding.descriptors:
        new = descriptors.attach_to_new(new, encoding.descriptors, decimal)
    if path and not len(new.graphs):
        raise UserError(
            f"{path} holds no graph that can be used.\n{list_first(new.problems.values())}"
        )
    return replace(new, graphs=transforms.apply(new.graphs, steps)) if len(new.graphs) else new
