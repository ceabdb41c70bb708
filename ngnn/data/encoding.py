"""How a data set's input became feature columns, with one model for each input format.

A run stores its encoding in `run.json`, and prediction gives new graphs the same columns by it.
Each default is what an earlier release meant by leaving that key out, so it must not change.
"""

from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_serializer

from ngnn.data.graphs import Features
from ngnn.settings.data import Level


class _Sparse(BaseModel):
    """Writes only the keys that were given, so that stored JSON reads and writes back unchanged."""

    model_config = ConfigDict(frozen=True)

    @model_serializer(mode="wrap")
    def _without_unset_keys(self, serialise: Any) -> dict[str, Any]:
        kept = {"format", *self.model_fields_set}
        return {key: value for key, value in serialise(self).items() if key in kept}

    def updated(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class CellFormat(_Sparse):
    """Holds the `dataset` settings under which the training file's cells were read."""

    missing: list[str] = []
    decimal: str | None = None
    directed: bool = False


class DescriptorEncoding(_Sparse):
    """Names the descriptors that a model reads: the user's `columns`, then RDKit's."""

    columns: list[str]
    read_as: CellFormat
    rdkit: list[str]
    separator: str | None = None
    """The training file's separator. Its decimal mark applies only to files with the same one."""


class BaseEncoding(_Sparse):
    """Holds what the encodings of all formats have in common."""

    REVISION: ClassVar[int] = 1
    """Marks the encodings of runs that read their files by the current rules."""
    revision: int | None = None
    """The `REVISION` at the time of training. Runs from before version 0.3 have none."""
    transforms: list[dict[str, Any]] = []
    """The sections of `dataset.transforms`."""

    def feature_names(self) -> dict[str, Any]:
        """Return the names of the feature columns and their categories. Run ids hash them."""
        return {key: names for key, names in self._names().items() if names}

    def _names(self) -> dict[str, Any]:
        return {}


class SmilesEncoding(BaseEncoding):
    """Describes molecules, whose atom and bond features are OGB's."""

    format: Literal["smiles"] = "smiles"
    smiles_column: str = "smiles"
    cip: bool = False
    """True if chirality is R or S. In benchmarks and runs of format 1, it follows atom order."""
    parent: bool = False
    """True if counter-ions and solvents were removed."""
    descriptors: DescriptorEncoding | None = None
    elements: list[int] = []
    """The codes of the elements that occur in the data set."""

    def _names(self) -> dict[str, Any]:
        return {"descriptors": self.descriptors and self.descriptors.columns}


class TuColumns(NamedTuple):
    """Holds the fields of a `TuEncoding` for either the nodes or the edges."""

    labels: list[list[int]]
    seen: list[list[int]] | None
    attributes: int
    stand_ins: list[int] | None

    def encode(self, labels: np.ndarray, values: np.ndarray | None) -> tuple[Features, dict]:
        """Return the features, and for each row with a label unseen in training, that label."""
        codes, unseen = np.zeros(labels.shape, np.int64), dict[int, int]()
        for column, (known, found) in enumerate(zip(self.labels, labels.T, strict=True)):
            codes[:, column] = np.searchsorted(known, found).clip(max=len(known) - 1)
            rows = np.flatnonzero(~np.isin(found, (self.seen or self.labels)[column]))
            if self.stand_ins:
                codes[rows, column] = self.stand_ins[column]
            unseen = dict(zip(rows.tolist(), found[rows].tolist(), strict=True)) | unseen
        return Features.of(len(codes), codes, values, tuple(map(len, self.labels))), unseen


class TuEncoding(BaseEncoding):
    """Describes integer labels and real attributes, as in a TU folder or in PyG's `Data`.

    Each `edge_` field is the counterpart of a `node_` field.
    """

    format: Literal["tu"] = "tu"
    node_labels: list[list[int]] = []
    """The labels of each categorical column, in ascending order. A label's index is its code."""
    node_labels_seen: list[list[int]] | None = None
    """The labels that occur in the data set. None means all of `node_labels`."""
    node_attributes: int = 0
    """The number of real columns."""
    node_stand_ins: list[int] | None = None
    """The code that replaces an unseen label in each column. Only models of nodes have it."""
    edge_labels: list[list[int]] = []
    edge_labels_seen: list[list[int]] | None = None
    edge_attributes: int = 0
    edge_stand_ins: list[int] | None = None
    edge_forms: list[str] | None = None
    """The `edge_lists.FORMS` that have columns. None means that graphs are just simplified."""
    directed: bool = True

    def columns(self, of: str) -> TuColumns:
        """Return the columns of the nodes if `of` is "node", and otherwise of the edges."""
        node = self.node_labels, self.node_labels_seen, self.node_attributes, self.node_stand_ins
        edge = self.edge_labels, self.edge_labels_seen, self.edge_attributes, self.edge_stand_ins
        return TuColumns(*(node if of == "node" else edge))

    def _names(self) -> dict[str, Any]:
        return {"node_labels": self.node_labels, "edge_labels": self.edge_labels}


class EdgeListEncoding(BaseEncoding):
    """Describes an edge list and its table of nodes, whose columns are known by name.

    Each `edge_` field is the counterpart of a `node_` field.
    """

    format: Literal["edges"] = "edges"
    level: Level = "graph"
    read_as: CellFormat = CellFormat()
    separators: dict[str, str] = {}
    """The separator of each column's file, if `dataset.decimal` was set."""
    node_columns: dict[str, list[str] | None] = {}
    """The categories of each feature column, or None for a column of numbers."""
    edge_columns: dict[str, list[str] | None] = {}
    targets: list[str] = []
    reading: dict[str, Any] | None = None
    """The reader's record of the file's layout, `NetworkData.reading`. Version 0.2 kept none."""
    node_stand_ins: list[int] | None = None
    """The code that replaces an unseen category in each column. Only models of nodes have it."""
    edge_stand_ins: list[int] | None = None
    files: list[str] = []
    """The absolute paths of the edge list and of the table of nodes."""

    @property
    def categories(self) -> list[str]:
        """The names of the categories in all node and edge columns."""
        columns = [*self.node_columns.values(), *self.edge_columns.values()]
        return [name for known in columns for name in known or ()]

    def _names(self) -> dict[str, Any]:
        return {"node_columns": self.node_columns, "edge_columns": self.edge_columns}


class LinkEncoding(BaseEncoding):
    """Describes a network for link prediction. The run stores the network itself beside it."""

    format: Literal["pairs"] = "pairs"
    reading: dict[str, Any] | None = None
    """The layout of the edge list, if the network came from one."""
    sides_by_colouring: bool = False
    """True if the two sides were found by 2-colouring the network, not given by the user."""
    lone_ends: bool = True
    """The default of `split.lone_ends` for this network."""


FeatureEncoding = Annotated[
    SmilesEncoding | TuEncoding | EdgeListEncoding | LinkEncoding, Field(discriminator="format")
]
