"""Decides which of another run's weights mean the same in a new model, and copies them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from ngnn.data import loading
from ngnn.data.encoding import EdgeListEncoding, LinkEncoding, SmilesEncoding, TuEncoding
from ngnn.data.graphs import Columns, Summary
from ngnn.nn.features import Embeddings
from ngnn.runs.records import Manifest
from ngnn.settings.data import DatasetSettings
from ngnn.training.freezing import is_in_head

CHIRALITY = 1
"""The column of OGB's atom features that benchmarks and users' molecules fill differently."""
OWN = "own"
"""The family of users' graphs whose features have numbers but no names."""
NAMED_READERS = ("smiles", "edges")
"""The readers whose targets have names that the user chose."""


@dataclass(frozen=True)
class Meaning:
    """Says what the inputs and outputs of a run's model stand for.

    Args:
        manifest: The run's manifest.
        summary: The columns that the model is sized for. For links, they depend on the fold.
    """

    manifest: Manifest
    summary: Summary

    def categories(self, of: str) -> list[tuple[Any, ...]]:
        """Return a name for each category of the nodes or edges, column after column."""
        encoding, vocabulary = self.manifest.encoding, self.columns(of).vocabulary
        named: list[tuple[Any, Any]] = []
        if isinstance(encoding, EdgeListEncoding):
            named = [(k, known) for k, known in getattr(encoding, f"{of}_columns").items() if known]
        elif isinstance(encoding, TuEncoding):
            named = list(enumerate(encoding.columns(of).labels))
        if tuple(len(known) for _, known in named) != vocabulary:  # only the codes are known
            coded = isinstance(encoding, SmilesEncoding | LinkEncoding)
            whose = None if coded else repr((named, encoding.transforms))
            named = [((whose, column), range(size)) for column, size in enumerate(vocabulary)]
        if isinstance(encoding, SmilesEncoding) and of == "node" and named[CHIRALITY:]:
            named[CHIRALITY] = ("chirality", encoding.cip), named[CHIRALITY][1]
        return [(self.family, column, name) for column, known in named for name in known]

    def values(self, of: str) -> object:
        """Return what identifies the real columns of the nodes or edges, with their encodings."""
        encoding, columns = self.manifest.encoding, self.columns(of)
        encodings = self.manifest.job.settings.get("encoder.encodings") or None
        if not columns.num_values:
            return encodings
        names = [k for k, known in getattr(encoding, f"{of}_columns", {}).items() if not known]
        return self.family, names, columns.num_values, encoding.transforms, encodings

    @property
    def descriptors(self) -> object:
        named = getattr(self.manifest.encoding, "descriptors", None)
        return named and (named.columns, named.rdkit)

    @property
    def family(self) -> str:
        """A name that is equal for data sets whose features can be compared."""
        if not isinstance(self.manifest.encoding, TuEncoding):
            return self.manifest.encoding.format
        settings = DatasetSettings.model_validate(self.manifest.config["dataset"])
        if settings.reader == "pyg":  # PyG's data sets each number their categories differently
            return repr((settings.target, sorted((settings.model_extra or {}).items())))
        if loading.is_own(settings):
            return OWN
        return settings.name if settings.reader in ("tu", "planetoid") else settings.reader

    def columns(self, of: str) -> Columns:
        return self.summary.nodes if of == "node" else self.summary.edges

    def assumption(self, other: Meaning) -> str:
        """Return what must be assumed to match the features of both runs, or `""` if nothing."""
        data = {each.manifest.job.dataset.fingerprint for each in (self, other)}
        has_features = self.summary.nodes or self.summary.edges
        if has_features and self.family == other.family == OWN and len(data) > 1:
            return (
                "The features have no names, so a label's number and a column's position are "
                "assumed to mean the same in both data sets."
            )
        return ""

    def has_targets_of(self, other: Meaning) -> bool:
        """Return whether both models' outputs are known to stand for the same things."""
        here, there = self.manifest, other.manifest
        keys = [("dataset", "level", "graph"), ("train", "binary_logits", 1)]
        keys += [("train", "standardize", True)] * any(not t.classes for t in here.targets)
        if here.targets != there.targets or any(
            here.config[part].get(key, default) != there.config[part].get(key, default)
            for part, key, default in keys
        ):
            return False
        # Other readers give every data set's target the same name, and often number its classes.
        named = all(each.config["dataset"]["reader"] in NAMED_READERS for each in (here, there))
        worded = all(any(map(str.isalpha, "".join(target.classes))) for target in here.targets)
        same_data = here.job.dataset.fingerprint == there.job.dataset.fingerprint
        return named or worded or same_data or isinstance(here.encoding, LinkEncoding)


def transfer(
    model: nn.Module,
    weights: Mapping[str, Tensor],
    there: Meaning,
    here: Meaning,
    build: Callable[[Summary, int], nn.Module],
) -> dict[str, str]:
    """Copy into the model each module's weights that fit it and mean the same.

    Args:
        model: A new model.
        weights: The source's `state_dict`.
        there: The meaning of the source's inputs and outputs.
        here: The meaning of the new model's.
        build: Builds the model for other columns, and with this many more outputs. The weights
            that change shape with a column are those that read it, in a user's scheme too.

    Returns:
        The reason for each entry of the model's `state_dict` that was not copied whole.
    """
    state, left = model.state_dict(), dict[str, str]()
    modules = dict(model.named_modules(remove_duplicate=False))

    def leave(names: list[str], reason: str) -> None:
        owners = {_owner(name) for name in names}
        left.update({name: reason for name in state if _owner(name) in owners and name not in left})

    def sized_by(outputs: int = 0, /, **changes: Any) -> list[str]:
        """Return the weights whose shapes change with more outputs, or with another summary."""
        with torch.random.fork_rng([]):
            other = build(replace(here.summary, **changes), outputs).state_dict()
        return [name for name in state if name in other and other[name].shape != state[name].shape]

    if not here.has_targets_of(there):
        leave([*filter(is_in_head, state), *sized_by(1)], "the targets differ")
    for of in ("node", "edge"):
        columns, new, old = here.columns(of), here.categories(of), there.categories(of)
        if new != old and new:
            wider = replace(columns, vocabulary=tuple(size + 1 for size in columns.vocabulary))
            reading = sized_by(**{f"{of}s": wider})
            for name in reading:
                if isinstance(modules.get(_owner(name)), Embeddings) and name in weights:
                    if count := _copy_rows(state[name], weights[name], new, old):
                        left[name] = f"only {count} of its {len(new)} categories were taken"
                    if count == len(new):
                        left[name] = "its rows were taken in the order of the new categories"
            leave(reading, f"the {of}s' categories differ")
        # Columns that only the source had may leave a weight with its shape, as in one-hot inputs.
        if here.values(of) != there.values(of) or (old and not new):
            wider = replace(columns, num_values=columns.num_values + 1)
            leave(sized_by(**{f"{of}s": wider}), f"the {of}s' feature columns differ")
    key = "encoder.encodings"
    if here.manifest.job.settings.get(key) != there.manifest.job.settings.get(key):
        leave([name for name in state if ".encodings." in f".{name}"], f"{key} differs")
    if here.summary.descriptors and here.descriptors != there.descriptors:
        leave(sized_by(descriptors=here.summary.descriptors + 1), "the descriptors differ")
    leave([name for name in state if name not in weights], "the source has no such part")
    resized = [
        name for name in state if name in weights and weights[name].shape != state[name].shape
    ]
    leave(resized, "the shape differs")
    model.load_state_dict({name: weights[name] for name in state if name not in left}, strict=False)
    return left


def _owner(name: str) -> str:
    """Return the module that holds an entry, or the entry itself if the scheme holds it."""
    return name.rpartition(".")[0] or name


def _copy_rows(table: Tensor, source: Tensor, new: list[Any], old: list[Any]) -> int:
    """Copy the embeddings of the categories that both tables have, and return their number."""
    if source.shape != (len(old), table.shape[1]) or len(table) != len(new):
        return 0
    row_of = {name: row for row, name in enumerate(old)}
    rows = [row for row, name in enumerate(new) if name in row_of]
    table[rows] = source[[row_of[new[row]] for row in rows]].to(table)
    return len(rows)
