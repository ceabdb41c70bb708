"""The settings of the bag, the network and the engine that runs it."""

import re
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    FiniteFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from ngnn.config.base import Pluggable, Settings

STEP = re.compile(
    r"linear(:([1-9]\d*|\d*\.?\d+x))?(:nobias)?|dropout:0(\.\d+)?|norm|relu|elu|sigmoid|l2"
)


def _known_step(step: str) -> str:
    if not STEP.fullmatch(step):
        raise ValueError(
            f"{step!r} is not a step; use linear, linear:64, linear:2x, linear:nobias, norm, "
            "relu, elu, sigmoid, l2 or dropout:0.5"
        )
    return step


def _not_dropout(step: str) -> str:
    if step.startswith("dropout"):
        raise ValueError("dropout inside a layer is set with gnn.dropout")
    return step


Step = Annotated[str, AfterValidator(_known_step)]
LayerStep = Annotated[Step, AfterValidator(_not_dropout)]
Probability = Annotated[float, Field(ge=0, lt=1)]
Reduction = Literal["mean", "sum", "max"]


class PolicySettings(Pluggable):
    name: str = "ego"
    """The option's name."""
    hops: NonNegativeInt = 3
    """The depth of an ego network."""
    max_per_hop: PositiveInt | None = None
    """Keep at most this many nodes at each distance from the root, drawn once."""
    distances: list[Literal["hop", "spd", "resistance"]] = Field([])
    """The encodings of each copy's distance from the root."""
    sample: float = Field(1.0, gt=0, le=1)
    """The fraction of each bag that is drawn at each pass."""
    votes: PositiveInt = 5
    """The evaluation passes over sampled bags."""
    order: int = Field(1, ge=1, le=4)
    """Levels of nesting: 2 applies the policy again inside each subgraph."""
    layout: Literal["compact", "aligned"] | None = None
    """Whether nodes outside a subgraph stay as isolated nodes; by default as the scheme's paper."""
    copies: PositiveInt | None = None
    """`node_dropped`: the subgraphs per graph; by default the mean number of nodes."""
    probability: Probability | None = None
    """`node_dropped`: the chance that a node is dropped; by default 2 / (1 + copies)."""
    delete: bool = False
    """`node_dropped`: also cut the edges of a dropped node, whose input is zeroed."""


class GnnSettings(Pluggable):
    name: str = "gin"
    """The option's name."""
    label: str | None = None
    """What reports call the base GNN, where a paper's name for it is not the usual one."""
    layers: PositiveInt = 4
    """The number of message-passing layers."""
    width: PositiveInt = 64
    """The width of the hidden states."""
    first_width: PositiveInt | None = None
    """The width of the first layer, where it differs."""
    dropout: Probability = 0.0
    """Dropout after each layer. Copies are not shared past it in training."""
    virtual_node: bool = False
    """Add one virtual node per original graph."""
    mlp: list[LayerStep] = Field(["linear", "norm", "relu", "linear"], min_length=1)
    """The steps of GIN's MLP."""
    eps: FiniteFloat = 0.0
    """GIN's ε at the start. At 0, a node's own state is just one more neighbour's."""
    train_eps: bool = True
    """Whether GIN learns ε."""
    after: list[LayerStep] = Field(["norm", "relu"])
    """The steps that follow each convolution."""
    last_activation: bool = True
    """Whether the last layer keeps the activation among those steps."""
    residual: bool = False
    """Add each layer's input to its output."""
    jump: Literal["last", "layers", "all"] = "last"
    """What is pooled: the last layer, every layer, or every layer and the input."""
    edge_features: bool = False
    """`gcn`: use OGB's form, whose messages read edge features."""
    blocks: PositiveInt = 2
    """`ppgn`: the matrix products in each layer."""
    sets: list[Literal[2, 3]] = Field([])
    """k-GNN: the sizes of the node sets that get a branch."""
    triple_type: Literal["triangle", "index"] = "triangle"
    """k-GNN: type a triple by being a triangle, or by node numbers as the authors' code does."""


class TermSettings(Settings):
    term: Literal[
        "I", "T", "Rs", "Rv", "HL", "VL", "HG", "VG", "VGL",
        "HG_T", "VG_T", "HL_T", "VL_T", "DG", "DL", "AG",
    ]  # fmt: skip
    """Which states feed an entry."""
    reduce: Literal["sum", "mean"] = "sum"
    """How a global term gathers them."""
    steps: list[LayerStep] | None = None
    """The term's map; by default the base GNN for a local term, and one linear map otherwise."""
    norm: bool = False
    """Whether batch norm follows the map."""
    target: Literal["all", "diagonal", "off_diagonal"] = "all"
    """The entries that receive the term."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        convolves = self.term in ("HL", "VL", "HL_T", "VL_T", "DL") and self.steps is None
        if self.reduce == "mean" and (convolves or self.term in ("I", "T", "Rs", "Rv")):
            why = "the base GNN gathers it unless it has steps" if convolves else "it is one state"
            raise ValueError(f"reduce has no effect on the term {self.term}: {why}")
        return self


class AggregationSettings(Pluggable):
    name: str = "nested"
    """The option's name."""
    subgraph_pool: Literal["mean", "sum", "max", "centre", "center"] = "mean"
    """How the copies of a subgraph are pooled."""
    graph_pool: Reduction = "mean"
    """How the subgraphs of a graph are pooled, or the nodes of a plain GNN."""
    outer_layers: NonNegativeInt = 0
    """Message-passing layers between the roots, before graph pooling."""
    head: list[Step] = Field(["linear:2x", "relu"])
    """The steps between the graph's embedding and the final linear map."""
    set_widths: list[PositiveInt] = Field([64, 64])
    """`ds`: the widths of the set encoder."""
    set_encoder: Literal["equivariant", "invariant"] = "equivariant"
    """`ds`: whether each set layer sees the bag's mean, or layers come before and after pooling."""
    node_pool: Reduction = "mean"
    """`dss`: how the copies of a node are pooled for the shared branch."""
    adjacency: Literal["original", "summed"] = "original"
    """`dss`: whether the shared branch weights an edge by the subgraphs that hold it."""
    maps: list[LayerStep] = Field(["linear", "norm", "relu", "linear"], min_length=1)
    """`sun`, `sswl`: the steps of the maps that are not convolutions."""
    row_terms: bool = True
    """`sun`: whether a copy reads the sum over its subgraph."""
    inner_layers: PositiveInt = 1
    """`gnn_ak`: the layers inside the subgraphs, for each of `gnn.layers`."""
    parts: list[Literal["centroid", "subgraph", "context"]] = Field(
        ["centroid", "subgraph"], min_length=1
    )
    """`gnn_ak`: what a node gathers from the bag."""
    join: Literal["concat", "add"] = "concat"
    """`gnn_ak`: how those parts are joined."""
    gate_width: NonNegativeInt = 0
    """`gnn_ak`: the width of the distance embedding that gates the parts; 0 for none."""
    max_distance: PositiveInt = 5
    """`sswl`: distances from the root are capped at this."""
    root_term: bool = False
    """`sswl`: whether a copy reads its node's state as a root."""
    head_dropout: Probability = 0.5
    """`drop_gnn`: dropout on each layer's prediction."""
    side_weight: Probability = 0.25
    """`drop_gnn`: the share of the loss that comes from single subgraphs."""
    terms: list[TermSettings] = Field([])
    """`reign`: the terms whose sum is a layer."""


class EncoderSettings(Settings):
    width: PositiveInt | None = None
    """Embed categories at this width and add the distances; by default they are one-hot."""
    distance_width: PositiveInt = 8
    """The width of the distance embedding that precedes one-hot categories."""
    init: Literal["normal", "xavier"] = "normal"
    """How the embeddings of node and edge categories start."""
    degrees: bool | None = None
    """Add each copy's degree in its subgraph; by default only where nodes have no features."""


class EngineSettings(Settings):
    share: bool = True
    """Compute copies that hold equal states once."""
    memory_gb: PositiveFloat | None = None
    """The memory that one step may take; by default most of what the device has free."""
    piece_size: PositiveInt | None = None
    """Train on pieces of about this many copies, each with its own batch-norm statistics."""
