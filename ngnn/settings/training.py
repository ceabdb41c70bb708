"""How a model is trained, tracked and applied to new graphs."""

from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from ngnn.settings import Settings


class TrainSettings(Settings):
    epochs: PositiveInt = 100
    """Passes over the training graphs."""
    batch_size: PositiveInt = 32
    """Graphs per training step, over all processes together; on one network of nodes, roots."""
    eval_batch_size: PositiveInt | None = None
    """Graphs per evaluation batch. By default four times `batch_size`."""
    lr: PositiveFloat = 1e-3
    """The learning rate that the schedule starts from."""
    clip: PositiveFloat | None = None
    """Scale each step's gradient down to this norm if it is longer."""
    limit: PositiveInt | None = None
    """Use only N training graphs."""
    limit_to: Literal["sample", "first"] = "sample"
    """A seeded sample that keeps the classes' shares, or the first N, as SUN's authors take."""
    eval_limit: PositiveInt | None = None
    """Score only N validation and N test graphs, spread over the first target's labels."""
    batches_per_epoch: PositiveInt | None = None
    """Make an epoch this many batches drawn with replacement, as DropGNN does."""
    skip_single_graph_batch: bool = False
    """Leave out an epoch's last batch if it holds one graph, as ESAN and SUN do."""
    select: Literal["valid_score", "valid_loss", "last", "held_out_mean"] = "valid_score"
    """The rule that picks the reported epoch. `held_out_mean` is ESAN's, and is optimistic."""
    ties: Literal["earliest", "latest"] = "earliest"
    """Which of several equally good epochs is reported."""
    binary_logits: PositiveInt = 1
    """Outputs for a column of two classes: 1 for a sigmoid, 2 or more for a softmax."""
    regression_loss: Literal["l1", "mse"] = "l1"
    """The loss for real-valued targets."""
    standardize: bool = True
    """Fit real-valued targets in standard units of the training split. Scores keep their units."""
    norm_statistics: Literal["reestimated", "running"] = "reestimated"
    """What batch norm evaluates with: the statistics of the weights as they are, on a sample of
    training graphs, or the running averages of the authors' code, which lag the weights."""
    ensemble_every: PositiveInt | None = None
    """Keep the weights every N epochs, and also report the ensemble of these checkpoints."""
    checkpoint_seconds: NonNegativeFloat = 60.0
    """Seconds between the checkpoints that an interrupted run resumes from."""
    at_a_time: PositiveInt | None = None
    """The most folds or seeds that train side by side. By default, as many as fit and pay."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.ensemble_every and self.ensemble_every > self.epochs:
            raise ValueError(
                f"ensemble_every={self.ensemble_every} keeps no checkpoint in {self.epochs} "
                "epochs; lower it, or set it to null"
            )
        if self.skip_single_graph_batch and self.batch_size == 1:
            raise ValueError("skip_single_graph_batch needs a batch_size of 2 or more")
        return self

    def unused(self) -> dict[str, str]:
        unused = {}
        if self.limit is None:
            unused["limit_to"] = "it needs train.limit"
        if self.select == "last":
            unused["ties"] = "train.select=last compares no epochs"
        if self.batches_per_epoch:
            unused["skip_single_graph_batch"] = "with train.batches_per_epoch every batch is full"
        return unused


class OptimizerSettings(Settings):
    name: Literal["adam", "adamw", "sgd", "asam"] = "adam"
    """`asam` is adaptive sharpness-aware minimisation around SGD."""
    weight_decay: NonNegativeFloat = 0.0
    """An L2 penalty; in AdamW, a decay apart from the gradient."""
    momentum: float = Field(0.9, ge=0, lt=1)
    """The momentum of SGD and ASAM."""
    rho: PositiveFloat = 0.5
    """The radius of ASAM's step uphill."""
    eta: NonNegativeFloat = 0.01
    """What ASAM adds to the size of a weight when it scales that step."""

    def unused(self) -> dict[str, str]:
        used = {"sgd": ["momentum"], "asam": ["momentum", "rho", "eta"]}.get(self.name, [])
        reason = f"optimizer={self.name} has no such setting"
        return {key: reason for key in ("momentum", "rho", "eta") if key not in used}


class ScheduleSettings(Settings):
    name: Literal["constant", "step", "plateau", "cosine"] = "constant"
    """How the learning rate changes from epoch to epoch."""
    factor: float = Field(0.5, gt=0, lt=1)
    """What `step` and `plateau` multiply the rate by."""
    every: PositiveInt = 50
    """Epochs between the cuts of `step`."""
    monitor: Literal["valid_score", "valid_loss", "train_loss"] = "valid_score"
    """The curve that `plateau` watches."""
    patience: NonNegativeInt = 20
    """`plateau` cuts the rate after more than this many epochs without improvement."""
    threshold: NonNegativeFloat = 1e-4
    """The smallest relative change that `plateau` counts as an improvement."""
    floor: NonNegativeFloat = 0.0
    """The lowest rate of `plateau`, and the rate that `cosine` ends at."""
    stop_under_floor: bool = False
    """End training when `plateau` would go under the floor, instead of staying on it."""
    warmup: NonNegativeInt = 0
    """Epochs over which `cosine` first rises to the full rate."""
    warmup_from: float | None = Field(None, gt=0, le=1)
    """The first epoch's share of the rate, which puts the rise one epoch later."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name == "plateau" and self.stop_under_floor and not self.floor:
            raise ValueError("stop_under_floor needs a floor, such as schedule.floor=1e-5")
        return self

    def unused(self) -> dict[str, str]:
        used = {
            "constant": [],
            "step": ["factor", "every"],
            "plateau": ["factor", "monitor", "patience", "threshold", "floor", "stop_under_floor"],
            "cosine": ["floor", "warmup", "warmup_from"],
        }[self.name]
        reason = f"schedule={self.name} has no such setting"
        return {key: reason for key in type(self).model_fields if key not in ("name", *used)}


class WandbSettings(Settings):
    mode: Literal["disabled", "offline", "online"] = "disabled"
    """Whether runs are also logged to Weights & Biases."""
    project: str = "ngnn"
    """The W&B project."""
    entity: str | None = None
    """The W&B user or team. By default that of your login."""
    group: str | None = None
    """The W&B group. By default the experiment's name, or else the data set's."""
    tags: list[str] = []
    """Tags for the W&B run."""


class PredictSettings(Settings):
    members: Literal["auto", "selected", "ensemble"] = "auto"
    """Each fold's selected epoch, or its ensemble checkpoints; `auto` prefers the checkpoints."""
    coverage: float = Field(0.9, gt=0, lt=1)
    """The share of true values that should lie between `NAME_low` and `NAME_high`."""
    explain: bool = False
    """Also write each atom's or node's share of the predictions, and draw the molecules."""
    labelled: bool = False
    """For the nodes of an edge list: predict for those with labels too."""
    top: PositiveInt = 100
    """For a run on links and no `dataset.path`: how many of the best missing links to list."""
    candidates: PositiveInt = 10_000
    """The most pairs that are scored to find those. If a network has more, short walks choose."""
    embeddings: list[Literal["graph", "node"]] = []
    """Embeddings to write beside the predictions."""
    trust: bool = False
    """Let a run folder name classes from outside this package, which are then imported and run."""
