"""The model keys that every policy, base GNN or scheme has. Each class declares its others."""

from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from ngnn.settings import Pluggable, Settings
from ngnn.settings.parts import Probability, StackSettings

AXES = ("policy", "gnn", "aggregation")
"""The config groups that choose a model's three parts."""


class PolicySettings(Pluggable):
    name: str = "ego"
    """The name of the chosen policy. Choosing `policy=OPTION` sets it."""
    distances: list[Literal["hop", "spd", "resistance"]] = Field([])
    """The distances from the subgraph's root that are added to each copy's features."""
    sample: float = Field(1.0, gt=0, le=1)
    """The fraction of each graph's subgraphs that is sampled in each pass."""
    votes: PositiveInt = 5
    """The number of passes that are combined in evaluation when subgraphs are sampled."""
    order: int = Field(1, ge=1, le=4)
    """The number of levels of nesting: 2 applies the policy again inside each subgraph."""
    layout: Literal["compact", "aligned"] | None = None
    """`aligned` keeps the nodes outside a subgraph as isolated nodes, and `compact` drops them. The
    default follows the scheme's paper."""


class GnnSettings(StackSettings, Pluggable):
    name: str = "gin"
    """The name of the chosen base GNN. Choosing `gnn=OPTION` sets it."""
    label: str | None = None
    """The base GNN's name in reports. Set it where a paper uses an unusual name."""
    parameters: PositiveInt | None = None
    """Use the largest `width` at which the whole model has at most this many trainable parameters.
    If `encoder.width` equals `gnn.width`, it changes too."""


class SchemeSettings(Pluggable):
    name: str = "nested"
    """The name of the chosen scheme. Choosing `aggregation=OPTION` sets it."""


class Encoding(Settings):
    """Describes one positional or structural encoding in `encoder.encodings`."""

    kind: Literal["rwse", "cse", "laplacian", "edge_rwse"]
    size: int = Field(20, ge=1, le=128)
    """The length of the longest walk, or the number of eigenvectors."""
    width: PositiveInt | None = None
    """The number of a node's input channels that the encoding fills. By default it is `size`."""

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
    """Embed categorical features at this width, and add the distance embeddings to them. By default
    categories are one-hot."""
    distance_width: PositiveInt = 8
    """The width of the distance embedding that is concatenated with one-hot categories."""
    init: Literal["normal", "xavier"] = "normal"
    """The initialisation of the embeddings of node and edge categories."""
    degrees: bool | None = None
    """Add each copy's degree in its subgraph as a feature. By default this is done only if nodes
    have no features."""
    unit_sum: bool | None = None
    """Scale each node's real-valued features so that their absolute values sum to 1, which suits
    word counts."""
    dropout: Probability | None = None
    """The dropout rate on the input features. With it, no copies share a row in training."""
    encodings: list[Encoding] = Field([])
    """Positional encodings of the whole graph: `rwse`, `cse`, `laplacian` or `edge_rwse`, each by
    name or as `{kind: rwse, size: 20, width: 28}`."""


class EngineSettings(Settings):
    share: bool = True
    """Compute one shared row for all copies whose states must be equal. This does not change the
    model."""
    memory_gb: PositiveFloat | None = None
    """The memory budget of one step, in GB. By default it is most of the device's free memory."""
    release_mb: int | None = Field(None, ge=1, le=1024)
    """When training on Linux, return freed blocks of at least this many MB to the system at once,
    and smaller ones after each step. This lowers peak memory on a CPU, but takes time."""
    piece_size: PositiveInt | None = None
    """Split each training batch into pieces of about this many copies. Each piece has its own
    batch-norm statistics."""
    resident: Literal["auto"] | bool = "auto"
    """Build each graph's tensors once, keep them on the device, and collate batches there. `auto`
    does so on a GPU, and on a CPU if different graphs could share few rows."""
    replay: bool = True
    """On a GPU, pad batches to a few fixed shapes and replay the step as a CUDA graph, if the model
    allows it."""
    compile: bool = False
    """Pad batches to a few fixed shapes and compile the step with `torch.compile`."""
    workers: NonNegativeInt | None = None
    """The number of threads that build batches in advance. By default there are up to three when
    training on a GPU, and none on a CPU."""
