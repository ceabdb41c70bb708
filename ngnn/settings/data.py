"""The settings that say which data to read and how to split it."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from ngnn.settings import Pluggable, Settings, UserPath

Reader = Literal[
    "tu", "smiles", "graph6", "pyg", "ogb", "zinc", "qm9", "chembl", "peptides",
    "csl", "exp", "cexp", "sr25", "graph8c", "brec", "counting",
    "node_counting", "planetoid", "airports", "seal", "edges",
]  # fmt: skip
VALUE_METRICS = ("mae", "rmse", "r2", "spearman")
CLASS_METRICS = ("accuracy", "balanced_accuracy")
BINARY_METRICS = ("rocauc", "ap", *CLASS_METRICS)


def metric_function(metric: str | None) -> str | None:
    """Return the dotted path in a user's metric, `max:PATH` or `min:PATH`, and otherwise None."""
    found = re.fullmatch(r"(?:max|min):(\w+(?:\.\w+)+)", metric or "")
    return found[1] if found else None


def _checked_metric(metric: str) -> str:
    names = (*BINARY_METRICS, *VALUE_METRICS, RELATIVE_ERROR)
    if metric in names or metric_function(metric):
        return metric
    if metric_function(f"max:{metric}"):
        raise ValueError(f"write max:{metric} if higher is better, or min:{metric} if lower is")
    raise ValueError(
        f"{metric!r} is none of {', '.join(names)}, max:MODULE.FUNCTION or min:MODULE.FUNCTION"
    )


Metric = Annotated[str, AfterValidator(_checked_metric)]
"""A score's name. That of a user's function has its direction, so a report needs no other code."""
RELATIVE_ERROR: Metric = "relative_error"
"""The metric for a data set that has both classification and regression targets."""
Level = Literal["graph", "node", "link"]
LabelKind = Literal["auto", "classes", "values"]

OWN_READERS = ("smiles", "tu", "graph6", "pyg", "edges")
_MOLECULE_READERS = ("smiles", "chembl", "ogb", "peptides", "qm9", "zinc")
EDGE_LIST_KEYS = (
    "nodes", "header", "ends", "non_edges", "features", "edge_features", "categorical",
)  # fmt: skip
_READ_BY = {
    "label_kind": OWN_READERS,
    "positive": OWN_READERS,
    "missing": OWN_READERS,
    "bounds": ("smiles", "tu", "graph6", "edges"),
    "decimal": ("smiles", "tu", "graph6", "edges"),
    "unit": ("smiles",),
    "scale": OWN_READERS,
    "sheet": ("smiles", "edges"),
    "parent": ("smiles",),
    "descriptors": ("smiles", "chembl"),
    "baseline": ("smiles", "chembl"),
    "smiles_column": ("smiles",),
    "split_column": ("smiles", "edges"),
    "skip_invalid": ("smiles",),
    "node_attributes": ("tu",),
    "edge_labels": ("tu",),
    "edge_attributes": ("tu",),
    "directed": ("tu", "pyg", "edges"),
    **dict.fromkeys(EDGE_LIST_KEYS, ("edges",)),
    "_target_": ("pyg",),
}


def _as_names(value: Any) -> list[str]:
    """Convert to a list of strings. Hydra may give a bare name, or the name `2024` as a number."""
    names = value if isinstance(value, list | tuple) else [value]
    return [str(name) for name in names if name is not None]


OptionalNames = Annotated[
    list[str] | None, BeforeValidator(lambda value: value if value is None else _as_names(value))
]


class DatasetSettings(Pluggable):
    name: str = "mutag"
    """The data set's name. With `dataset=ogb`, `tu` or `airports`, it selects one of the published
    sets."""
    reader: Reader = "tu"
    """The file format or benchmark family. Choosing `dataset=OPTION` sets it."""
    level: Level = "graph"
    """What is labelled and predicted: graphs, nodes, or links between nodes."""
    path: UserPath | None = None
    """Your own SMILES table, edge list, TU folder or graph6 file. For `task=predict`, it is the
    input to predict on."""
    nodes: UserPath | None = None
    """A table with the features and labels of the nodes of an edge list."""
    header: bool | None = None
    """Set this to say whether an edge list starts with a header row. If it is unset and the file is
    ambiguous, the run stops."""
    ends: list[int | str] | None = None
    """The two columns of an edge list that hold the nodes' names, given as headers or as numbers
    from 1. If it is unset and the file is ambiguous, the run stops."""
    bipartite: bool | None = None
    """If true, the network has two sides, such as users and films, so the same name in the two
    columns means two different nodes. If it is unset and the files are ambiguous, the run stops."""
    non_edges: OptionalNames = None
    """`[COLUMN,VALUE]` marks the rows of an edge list that are pairs without an edge, and `[]` says
    that all rows are edges. If it is unset and a column has just two values, the run stops."""
    features: OptionalNames = None
    """The columns of `dataset.nodes` that the model reads. By default it reads all except
    identifiers, splits and columns that seem to leak the label."""
    edge_features: OptionalNames = None
    """The columns of an edge list that the model reads as edge features. By default it reads a
    column named `weight`, or none when it predicts links. For links in a PyG data set, name
    `edge_attr` or `edge_weight`."""
    categorical: Annotated[list[str], BeforeValidator(_as_names)] = []
    """The feature columns whose numbers are category codes rather than quantities."""
    targets: Annotated[list[str], BeforeValidator(_as_names)] = []
    """The names of the label columns to predict. If empty, the data set's usual targets are
    used."""
    label_kind: LabelKind | list[LabelKind] = "auto"
    """Says whether labels are classes or real values. `auto` reads words, or two distinct integers,
    as classes, and stops the run if there are three to ten distinct integers. For a table, a list
    gives one kind for each target."""
    positive: Annotated[list[str], BeforeValidator(_as_names)] = []
    """The positive class of a binary target: one name, or a list with one for each target. By
    default it is `1`, `true` or `yes`, or else the rarer class."""
    missing: Annotated[list[str], BeforeValidator(_as_names)] = []
    """Extra words or numbers that mean a missing label, such as `Inconclusive`."""
    decimal: Literal[".", ","] | None = None
    """The decimal separator. If it is unset and a column is ambiguous, the run stops."""
    bounds: Literal["missing", "exact", "as_written", "reversed"] | None = None
    """How to read a censored label such as `>10`. By default it is a bound; `missing` drops it and
    `exact` reads it as 10. If a column of relations such as `>` may describe another column,
    `as_written` applies them to the target and `reversed` swaps `<` and `>`."""
    unit: str | None = None
    """Keep only the labels in this unit, according to the table's column of units; `any` keeps all.
    If it is unset and the units are mixed, the run stops."""
    scale: Literal["linear", "log"] | None = None
    """The scale on which regression targets are fitted. By default, skewed positive values that
    span three or more orders of magnitude are fitted as logarithms. Results are always in your
    units."""
    sheet: str | None = Field(None, coerce_numbers_to_str=True)
    """The name of the sheet to read from a workbook. By default it is the active, visible one."""
    metric: Metric | None = None
    """The score that selects epochs and ranks models: `accuracy`, `balanced_accuracy`, `rocauc`,
    `ap`, `mae`, `rmse`, `r2`, `spearman`, `relative_error`, or your own function as
    `max:MODULE.FUNCTION` or `min:MODULE.FUNCTION`. By default it is the data set's usual one."""
    smiles_column: str = "smiles"
    """The header of the column that holds the molecules. Set it if that column is not found
    automatically."""
    parent: bool = True
    """Remove counter-ions and solvents from molecules, both in training and when the model
    predicts."""
    split_column: str | None = None
    """The header of a column that says `train`, `valid` or `test` for each example or link."""
    skip_invalid: bool = False
    """Leave out molecules that cannot be read, instead of stopping."""
    descriptors: Annotated[list[str], BeforeValidator(_as_names)] = []
    """Numeric columns of your table, or `rdkit` for RDKit's descriptors. The prediction head reads
    them together with the molecule's embedding."""
    baseline: bool = True
    """Also score a random forest on Morgan counts and RDKit's descriptors, on the same folds."""
    node_attributes: bool = False
    """Use a TU set's real-valued node attributes. `dataset=tu` turns this on."""
    edge_labels: bool = False
    """Use a TU set's edge labels. `dataset=tu` turns this on."""
    edge_attributes: bool = False
    """Use a TU set's real-valued edge attributes. `dataset=tu` turns this on."""
    directed: bool = True
    """If true, an edge that your own data lists in one direction passes messages only in that
    direction. `dataset=edges` turns this off."""
    hops: PositiveInt | None = None
    """The radius of the subgraph around each pair in link prediction. By default SEAL's rule picks
    1 or 2."""
    nodes_per_hop: PositiveInt | None = None
    """In link prediction, sample at most this many new nodes at each hop of a pair's subgraph."""
    transforms: list[Pluggable] = []
    """PyG transforms, each with a `_target_`. Their outputs become real-valued features."""

    @model_validator(mode="wrap")
    @classmethod
    def _keep_pyg_arguments(cls, given: Any, validate: Any) -> Self:
        """With `dataset=pyg`, pass keys such as `nodes` or `features` to the PyG class
        unchanged."""
        if not (isinstance(given, dict) and given.get("reader") == "pyg"):
            return validate(given)
        own = {key: given[key] for key in EDGE_LIST_KEYS if given.get(key) not in (None, [])}
        settings = validate({key: value for key, value in given.items() if key not in own})
        settings.model_extra.update(own)
        return settings

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.model_extra and self.reader != "pyg":
            raise ValueError(
                f"dataset.{next(iter(self.model_extra))} is not a setting; "
                "only dataset=pyg passes further keys to its class"
            )
        if isinstance(self.label_kind, list) and (
            self.reader not in ("smiles", "edges") or len(self.label_kind) != len(self.targets)
        ):
            raise ValueError("a list of label_kind needs a table, and one kind for each target")
        if self.ends is not None and len(self.ends) != 2:
            raise ValueError("dataset.ends needs two headers or column numbers, such as [1,3]")
        if self.non_edges and len(self.non_edges) < 2:
            raise ValueError("dataset.non_edges needs a column and its value, such as [label,0]")
        if any(transform.target is None for transform in self.transforms):
            raise ValueError("each entry of dataset.transforms needs a _target_")
        if self.level == "link" and (self.transforms or self.reader in _MOLECULE_READERS):
            cause = "dataset.transforms" if self.transforms else "the features of atoms"
            raise ValueError(
                f"with dataset.level=link, {cause} would give away the held-out edges. "
                "encoder.encodings are safe, since each subgraph gets its own"
            )
        return self

    def unused(self) -> dict[str, str]:
        idle: tuple[str, ...] = ("hops", "nodes_per_hop")
        idle += ("bipartite",) * (self.reader != "edges")
        if self.level == "link":
            idle = ("targets", "label_kind", "positive", "bounds", "scale")
            idle += ("missing",) * (self.reader != "edges")
        return dict.fromkeys(idle, f"it does not apply to dataset.level={self.level}") | {
            key: f"it applies only to dataset={' or '.join(readers)}"
            for key, readers in _READ_BY.items()
            if self.reader not in readers and key not in (self.model_extra or ())
        }


class SplitSettings(Settings):
    kind: Literal["auto", "given", "stratified", "random", "scaffold", "ordered"] = "auto"
    """How the data is split. `auto` uses the data set's own split if it has one and `folds` is
    unset. Otherwise it uses `ordered` for paired graphs, `stratified` for one column of classes,
    and `random` for the rest."""
    folds: int | None = Field(None, ge=1)
    """The number of cross-validation folds, ten if unset. With 1, there is a single split by
    `valid_fraction` and `test_fraction`. For links, each fold is an independent split of that
    kind."""
    only: NonNegativeInt | list[NonNegativeInt] | None = None
    """The fold, or list of folds, to run, counted from 0."""
    seed: int = Field(12345, ge=0, lt=2**32)
    """The seed that assigns examples to folds. The run's own `seed` does not change the folds."""
    validation: Literal["separate", "held_out"] = "separate"
    """`separate` keeps validation and test data apart. `held_out` trains on all other folds and
    validates on the test fold, as ESAN and SUN do on TU sets, which gives optimistic scores."""
    valid_fraction: float = Field(0.1, gt=0, lt=1)
    """The fraction of examples used for validation when `folds` is 1. For links, it is the fraction
    of those that are not test examples."""
    test_fraction: float = Field(0.1, gt=0, lt=1)
    """The fraction of examples used for testing when `folds` is 1, or in each fold of links."""
    lone_ends: bool | None = None
    """If true, link prediction also uses pairs in which one node has no other edge. By default
    benchmarks use them and your own network does not, because they leak the label unless the data
    lists every isolated node."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.valid_fraction + self.test_fraction >= 1:
            raise ValueError("split.valid_fraction and split.test_fraction leave no training set")
        return self

    def unused(self) -> dict[str, str]:
        unused = {"lone_ends": "it applies only to dataset.level=link"}
        if self.kind == "given":
            unused["folds"] = "split.kind=given is one fixed split"
        if self.kind in ("scaffold", "ordered"):
            unused["seed"] = f"split.kind={self.kind} does not shuffle"
        if self.kind == "given" or self.folds == 1:
            unused["validation"] = "it applies only to cross-validation"
        if self.kind == "given" or self.folds != 1:
            unused["valid_fraction"] = unused["test_fraction"] = "it needs split.folds=1"
        return unused
