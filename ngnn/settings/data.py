"""Which graphs to read, and how to divide them."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from ngnn.settings import Pluggable, Settings, UserPath

Reader = Literal[
    "tu", "smiles", "graph6", "pyg", "ogb", "zinc", "qm9", "chembl", "peptides",
    "csl", "exp", "cexp", "sr25", "graph8c", "brec", "counting",
    "node_counting", "planetoid", "airports", "seal", "edges",
]  # fmt: skip
Metric = Literal["accuracy", "rocauc", "ap", "mae", "rmse", "relative_error"]
RELATIVE_ERROR: Metric = "relative_error"
"""The metric of targets among which are both classes and values."""
Level = Literal["graph", "node", "link"]
LabelKind = Literal["auto", "classes", "values"]

_OWN_READERS = ("smiles", "tu", "graph6", "pyg", "edges")
_MOLECULE_READERS = ("smiles", "chembl", "ogb", "peptides", "qm9", "zinc")
EDGE_LIST_KEYS = (
    "nodes", "header", "ends", "non_edges", "features", "edge_features", "categorical",
)  # fmt: skip
_READ_BY = {
    "label_kind": _OWN_READERS,
    "positive": _OWN_READERS,
    "missing": _OWN_READERS,
    "bounds": ("smiles", "tu", "graph6", "edges"),
    "decimal": ("smiles", "tu", "graph6", "edges"),
    "unit": ("smiles",),
    "scale": _OWN_READERS,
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
    """The command line gives one name without brackets, and the name `2024` as a number."""
    names = value if isinstance(value, list | tuple) else [value]
    return [str(name) for name in names if name is not None]


NamesIfAny = Annotated[
    list[str] | None, BeforeValidator(lambda value: value if value is None else _as_names(value))
]


class DatasetSettings(Pluggable):
    name: str = "mutag"
    """The set's name. With `dataset=ogb`, `tu` or `airports` it chooses among the publisher's."""
    reader: Reader = "tu"
    """The format or benchmark. The `dataset` option sets it."""
    level: Level = "graph"
    """What has a label, and gets a prediction: each graph, each node, or pairs of nodes."""
    path: UserPath | None = None
    """Your own SMILES table, edge list, TU folder or graph6 file; for `task=predict`, the input."""
    nodes: UserPath | None = None
    """Beside an edge list: a table of the nodes, with their features and labels."""
    header: bool | None = None
    """Whether an edge list starts with a header. Unset, a file that leaves it in doubt stops."""
    ends: list[int | str] | None = None
    """The two columns of an edge list that hold the nodes' names, by their headers or by their
    numbers from 1. Unset, a file that leaves them in doubt stops."""
    bipartite: bool | None = None
    """Whether the network has two sides, such as users and films. If true, a name in the first
    column and the same name in the second are two nodes. Unset, the files decide, or the run
    stops to ask."""
    non_edges: NamesIfAny = None
    """`[COLUMN,VALUE]` marks the rows of an edge list that are pairs without an edge, and `[]`
    says that all rows are edges. Unset, a column with just two values stops the run."""
    features: NamesIfAny = None
    """The columns of `nodes` that the model reads. By default all but identifiers, splits and
    those that seem to give the answer away."""
    edge_features: NamesIfAny = None
    """The further columns of an edge list that the model reads. By default it reads a column
    headed `weight`, or none if links are predicted. For links of a PyG set, it names `edge_attr`
    or `edge_weight`."""
    categorical: Annotated[list[str], BeforeValidator(_as_names)] = []
    """Those of the features whose numbers stand for categories."""
    targets: Annotated[list[str], BeforeValidator(_as_names)] = []
    """The label columns to predict, by name. Empty means the set's usual ones."""
    label_kind: LabelKind | list[LabelKind] = "auto"
    """What labels are. `auto` takes words, or two distinct whole numbers, as classes, and stops to
    ask about three to ten. For a table, a list gives one kind for each target."""
    positive: Annotated[list[str], BeforeValidator(_as_names)] = []
    """The positive one of two classes: one name, or a list with one for each target. By default
    `1`, `true` or `yes`, or else the rarer class."""
    missing: Annotated[list[str], BeforeValidator(_as_names)] = []
    """Further words or numbers that stand for a missing label, such as `Inconclusive`."""
    decimal: Literal[".", ","] | None = None
    """The mark of decimals. Unset, a column that leaves it in doubt stops the run."""
    bounds: Literal["missing", "exact", "as_written", "reversed"] | None = None
    """A label such as `>10` is a bound, unless this makes it `missing` or `exact`. The other two
    say how to take a column of relations that may describe another column."""
    unit: str | None = None
    """Keep only the labels in this unit, by the table's column of units; `any` keeps all. Unset,
    mixed units stop the run."""
    scale: Literal["linear", "log"] | None = None
    """The scale on which real targets are fitted. By default, skewed positive values that span
    three or more orders of magnitude are fitted as logarithms. Results are in your units."""
    sheet: str | None = Field(None, coerce_numbers_to_str=True)
    """The name of the workbook's sheet to read. By default it is the active, visible one."""
    metric: Metric | None = None
    """The score to report, if not the set's own."""
    smiles_column: str = "smiles"
    """The header of the column that holds the molecules, if it is not found without."""
    parent: bool = True
    """Remove counter-ions and solvents, in training and in this model's predictions."""
    split_column: str | None = None
    """The header of a column that says `train`, `valid` or `test` for each example or link."""
    skip_invalid: bool = False
    """Leave out molecules that cannot be read, instead of stopping."""
    descriptors: Annotated[list[str], BeforeValidator(_as_names)] = []
    """Columns of numbers in your table, or `rdkit` for RDKit's descriptors, which the head reads
    beside a molecule's embedding."""
    baseline: bool = True
    """Also score a random forest on Morgan counts and RDKit's descriptors, on the same folds."""
    node_attributes: bool = False
    """Use a TU set's real-valued node attributes. `dataset=tu` turns this on."""
    edge_labels: bool = False
    """Use a TU set's edge labels. `dataset=tu` turns this on."""
    edge_attributes: bool = False
    """Use a TU set's real-valued edge attributes. `dataset=tu` turns this on."""
    directed: bool = True
    """In your own TU folder or PyG set, an edge that is listed one way goes only that way.
    `dataset=edges` turns this off."""
    hops: PositiveInt | None = None
    """For links: how far a pair's subgraph reaches. By default SEAL's rule picks 1 or 2."""
    nodes_per_hop: PositiveInt | None = None
    """For links: the most nodes that each hop adds to a subgraph, as a sample."""
    transforms: list[Pluggable] = []
    """PyG transforms, each with a `_target_`. What they compute becomes real-valued features."""

    @model_validator(mode="wrap")
    @classmethod
    def _arguments_of_a_class(cls, given: Any, validate: Any) -> Self:
        """A PyG data set may well take `nodes` or `features`, and they then mean what it says."""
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
    """`auto` is the set's own split if it has one and `folds` is unset; otherwise `ordered` for
    paired graphs, `stratified` for one column of classes, and `random` for the rest."""
    folds: int | None = Field(None, ge=1)
    """The number of folds, ten if unset. With 1 there is a single split by the two fractions.
    For links, each fold is such a split."""
    only: NonNegativeInt | list[NonNegativeInt] | None = None
    """The fold, or list of folds, to run, counted from 0."""
    seed: int = Field(12345, ge=0, lt=2**32)
    """Shuffles the graphs into folds. The run's `seed` never moves them."""
    validation: Literal["separate", "held_out"] = "separate"
    """`held_out` trains on all other folds and validates on the test fold, as ESAN and SUN do on
    TU sets. Scores chosen that way are optimistic."""
    valid_fraction: float = Field(0.1, gt=0, lt=1)
    """The share of validation graphs when `folds` is 1."""
    test_fraction: float = Field(0.1, gt=0, lt=1)
    """The share of test graphs when `folds` is 1."""
    lone_ends: bool | None = None
    """For links: whether to use pairs with an end that has no other edge. Benchmarks use them. Your
    own network does not, since they give links away unless every node without an edge is listed."""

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
