"""The keys that all parts of a group have in common. Each part declares its others itself."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from ngnn.settings import Pluggable, Settings
from ngnn.settings.parts import Probability, StackSettings

AXES = ("policy", "gnn", "aggregation")


class PolicySettings(Pluggable):
    name: str = "ego"
    """The option's name."""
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


class GnnSettings(StackSettings, Pluggable):
    name: str = "gin"
    """The option's name."""
    label: str | None = None
    """What reports call the base GNN, where a paper's name for it is not the usual one."""
    parameters: PositiveInt | None = None
    """Take the largest `width` at which the whole model has at most this many trainable
    parameters. An `encoder.width` that equals `gnn.width` follows it."""


class SchemeSettings(Pluggable):
    name: str = "nested"
    """The option's name."""


class Encoding(Settings):
    kind: Literal["rwse", "cse", "laplacian", "edge_rwse"]
    size: int = Field(20, ge=1, le=128)
    """The longest walk, or the number of eigenvectors."""
    width: PositiveInt | None = None
    """The channels that it takes of a node's input; by default `size`."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check(self) -> "Encoding":
        if self.on_edges and self.width:
            raise ValueError("edge_rwse is added to the edge's embedding, so it takes no width")
        return self

    @property
    def on_edges(self) -> bool:
        return self.kind == "edge_rwse"


class EncoderSettings(Settings):
    width: PositiveInt | None = None
    """Embed categories at this width and add the distances; by default they are one-hot."""
    distance_width: PositiveInt = 8
    """The width of the distance embedding that precedes one-hot categories."""
    init: Literal["normal", "xavier"] = "normal"
    """How the embeddings of node and edge categories start."""
    degrees: bool | None = None
    """Add each copy's degree in its subgraph; by default only where nodes have no features."""
    unit_sum: bool | None = None
    """Scale each node's real values so that their sizes add up to 1, as suits counts of words."""
    dropout: Probability | None = None
    """Dropout on the input. No copies are shared then."""
    encodings: list[Encoding] = Field([])
    """Positional encodings of the whole graph: `rwse`, `cse`, `laplacian` or `edge_rwse`, each by
    name or as `{kind: rwse, size: 20, width: 28}`."""


class EngineSettings(Settings):
    share: bool = True
    """Compute copies that hold equal states once."""
    memory_gb: PositiveFloat | None = None
    """The memory that one step may take; by default most of what the device has free."""
    release_mb: int | None = Field(None, ge=1, le=1024)
    """In training on Linux, give freed blocks of this many MB or more back to the system at once,
    and the others after each step. That lowers the peak of memory on a CPU, and costs time."""
    piece_size: PositiveInt | None = None
    """Train on pieces of about this many copies, each with its own batch-norm statistics."""
    resident: Literal["auto"] | bool = "auto"
    """Pack each graph once, keep the packs on the device, and collate batches there. `auto` does
    so on a GPU, and on a CPU where graphs have few rows in common."""
    replay: bool = True
    """On a GPU, pad batches to a few shapes and replay the step as a CUDA graph if it can be."""
    compile: bool = False
    """Pad batches to a few shapes and fuse the step with `torch.compile`."""
    workers: NonNegativeInt | None = None
    """Threads that build batches ahead on the host: by default up to three, or none for a CPU."""
