"""The base class and field types with which a model's parts declare their settings."""

import re
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, PositiveInt

from ngnn.settings import Settings

STEP = re.compile(
    r"linear(:([1-9]\d*|\d*\.?\d+x|half|double))?(:nobias)?|dropout:0(\.\d+)?"
    r"|norm|relu|elu|gelu|sigmoid|tanh|l2"
)


def _known_step(step: str) -> str:
    if not STEP.fullmatch(step):
        raise ValueError(
            f"{step!r} is not a step; use linear, linear:64, linear:2x, linear:half, "
            "linear:double, linear:nobias, norm, relu, elu, gelu, sigmoid, tanh, l2 or dropout:0.5"
        )
    return step


def _not_dropout(step: str) -> str:
    if step.startswith("dropout"):
        raise ValueError("dropout inside a layer is set with gnn.dropout")
    return step


Step = Annotated[str, AfterValidator(_known_step)]
"""The name of one module in an MLP, such as `linear:64`, `norm` or `relu`."""
LayerStep = Annotated[Step, AfterValidator(_not_dropout)]
Probability = Annotated[float, Field(ge=0, lt=1)]
Reduction = Literal["mean", "sum", "max"]
LayerSteps = Annotated[list[LayerStep], Field(min_length=1)]
MLP = ["linear", "norm", "relu", "linear"]


class Part:
    """The base class of a model's three parts: its policy, its base GNN's layer and its scheme.

    A subclass declares its config keys as the fields of a nested class `Settings`.

    Args:
        **settings: Values for those keys. They are validated and stored as `self.settings`.
    """

    class Settings(Settings):  # type: ignore[misc]
        pass

    title: ClassVar[str] = ""
    """The part's name in reports. By default it is the name of its config option."""
    pads: ClassVar[bool] = False
    """True if padding rows, whose size is 0, do not change the part's results. Its batches can then
    be padded to fixed shapes and replayed as CUDA graphs."""
    settings: Any = Settings()

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = self.Settings(**settings)

    @classmethod
    def defaults_at(cls, level: str, policy: str) -> dict[str, Any]:
        """Return the defaults that replace those of `Settings` for this `dataset.level` and
        policy."""
        return {}


class StackSettings(Settings):
    """Describes how the layers of any base GNN are stacked."""

    layers: PositiveInt = 4
    """The number of message-passing layers."""
    width: PositiveInt = 64
    """The width of the hidden states."""
    first_width: PositiveInt | None = None
    """The width of the first layer. By default it is `width`."""
    dropout: Probability = 0.0
    """The dropout rate after each layer. In training, copies share no rows after the first
    dropout."""
    virtual_node: bool = False
    """Add one virtual node per original graph."""
    after: list[LayerStep] = Field(["norm", "relu"])
    """The modules that follow each convolution."""
    last_activation: bool = True
    """If false, the last layer leaves out the activation in `after`."""
    residual: bool = False
    """Add each layer's input to its output."""
    after_residual: list[LayerStep] = Field([])
    """The modules that follow a layer's dropout and residual connection."""
    feed_forward: list[LayerStep] = Field([])
    """The modules of a network F that ends each layer with x ← BN(x + F(x)), such as `[linear:2x,
    relu, linear]`. `gnn.dropout` is applied after its activations and after its last module."""
    common_edges: bool | None = None
    """Embed edge features once for all layers. GatedGCN then updates them from layer to layer."""
    jump: Literal["last", "layers", "all"] = "last"
    """The states that are pooled, as in jumping knowledge: those of the last layer, of every layer,
    or of every layer and the input."""
    sets: list[Literal[2, 3]] = Field([])
    """Add a k-GNN branch on the node sets of each of these sizes."""
    triple_type: Literal["triangle", "index"] = "triangle"
    """How a k-GNN types a triple of nodes. `triangle` tells triangles from paths. `index` asks if
    its lowest- and highest-numbered nodes are adjacent, as the authors' code does, and so depends
    on the node order."""

    @property
    def has_one_width(self) -> bool:
        """True if all layers need one width, because they have a residual or a common term."""
        return bool(self.residual or self.virtual_node or self.common_edges)
