"""What policies, base GNNs and schemes declare their settings with."""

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
LayerStep = Annotated[Step, AfterValidator(_not_dropout)]
Probability = Annotated[float, Field(ge=0, lt=1)]
Reduction = Literal["mean", "sum", "max"]
LayerSteps = Annotated[list[LayerStep], Field(min_length=1)]
MLP = ["linear", "norm", "relu", "linear"]


class Part:
    """A policy, base GNN or scheme. Its `Settings` are the keys of its group that it takes."""

    class Settings(Settings):  # type: ignore[misc]
        pass

    title: ClassVar[str] = ""
    """What reports call it; by default its option's name."""
    pads: ClassVar[bool] = False
    """Rows of size 0 change none of its numbers, so its batches can be padded and replayed."""
    settings: Any = Settings()

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = self.Settings(**settings)

    @classmethod
    def defaults_at(cls, level: str, policy: str) -> dict[str, Any]:
        """The defaults that differ from those of `Settings` at this level, under this policy."""
        return {}


class StackSettings(Settings):
    """How the layers of any base GNN are stacked."""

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
    after: list[LayerStep] = Field(["norm", "relu"])
    """The steps that follow each convolution."""
    last_activation: bool = True
    """Whether the last layer keeps the activation among those steps."""
    residual: bool = False
    """Add each layer's input to its output."""
    after_residual: list[LayerStep] = Field([])
    """The steps that follow a layer's dropout and residual."""
    feed_forward: list[LayerStep] = Field([])
    """The steps of a network F that ends each layer with x ← BN(x + F(x)), such as
    `[linear:2x, relu, linear]`. `gnn.dropout` follows its activations and its last step."""
    common_edges: bool | None = None
    """Embed edge features once for all layers. GatedGCN then updates them from layer to layer."""
    jump: Literal["last", "layers", "all"] = "last"
    """What is pooled: the last layer, every layer, or every layer and the input."""
    sets: list[Literal[2, 3]] = Field([])
    """k-GNN: the sizes of the node sets that get a branch."""
    triple_type: Literal["triangle", "index"] = "triangle"
    """k-GNN: type a triple by being a triangle, or by node numbers as the authors' code does."""

    @property
    def has_one_width(self) -> bool:
        """Whether something is added to the states of different layers."""
        return bool(self.residual or self.virtual_node or self.common_edges)
