"""The settings for training a model, logging to W&B, and predicting on new data."""

from typing import Any, ClassVar, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from ngnn.settings import Pluggable, Settings

UPDATE_SECTIONS = ("optimizer", "schedule")
"""The sections whose `_target_` may name one of torch's classes."""


class TrainSettings(Settings):
    epochs: PositiveInt = 100
    """The number of passes over the training data."""
    batch_size: PositiveInt = 32
    """The number of graphs in a training step, summed over all processes. For node labels on a
    single network, it counts root nodes."""
    eval_batch_size: PositiveInt | None = None
    """The number of graphs in an evaluation batch. By default it is four times `batch_size`."""
    lr: PositiveFloat = 1e-3
    """The learning rate that the schedule starts from."""
    clip: PositiveFloat | None = None
    """Clip each step's gradient to this norm."""
    accumulate: PositiveInt | None = None
    """Make one update from this many batches. Without batch norm, that equals one update from a
    batch this many times as large."""
    ema: float | None = Field(None, gt=0, lt=1)
    """Evaluate and save an exponential moving average of the weights, with this decay per update,
    such as 0.99."""
    limit: PositiveInt | None = None
    """Use only N training graphs."""
    limit_to: Literal["sample", "first"] = "sample"
    """Which graphs `limit` keeps: a seeded, stratified `sample`, or the `first` N, as in SUN's
    code."""
    eval_limit: PositiveInt | None = None
    """Score only N validation and N test graphs, chosen to cover the first target's labels."""
    batches_per_epoch: PositiveInt | None = None
    """Make each epoch this many batches, drawn with replacement, as DropGNN does."""
    skip_single_graph_batch: bool = False
    """Leave out an epoch's last batch if it holds one graph, as ESAN and SUN do."""
    select: Literal["valid_score", "valid_loss", "last", "held_out_mean"] = "valid_score"
    """The rule that picks the reported epoch. `held_out_mean` is ESAN's rule, and gives optimistic
    scores."""
    ties: Literal["earliest", "latest"] = "earliest"
    """The epoch to report when several are equally good."""
    binary_logits: PositiveInt = 1
    """The number of outputs for a binary target: 1 for a sigmoid, or 2 or more for a softmax."""
    regression_loss: Literal["l1", "mse"] = "l1"
    """The loss for real-valued targets, unless the `loss` group names one."""
    class_weights: Literal["balanced"] | None = None
    """With `balanced`, each class weighs inversely to its frequency among the fold's training
    labels."""
    standardize: bool = True
    """Standardise regression targets with the training split's statistics. Scores stay in the
    original units."""
    norm_statistics: Literal["reestimated", "running"] = "reestimated"
    """The statistics that batch norm uses in evaluation. `reestimated` computes them for the
    current weights on a sample of training graphs. `running` uses running averages, as the papers'
    code does; these lag behind the weights."""
    init: str | None = Field(None, min_length=1, coerce_numbers_to_str=True)
    """Start from the weights of this run, given as its folder or its id. The head is new if the
    targets differ."""
    freeze: list[str] = []
    """The parts of the model to hold fixed, such as `[convs.0]`, or `[body]` for all but the head.
    Their batch norms keep their statistics too."""
    ensemble_every: PositiveInt | None = None
    """Keep the weights every N epochs, and also report the ensemble of these checkpoints."""
    checkpoint_seconds: NonNegativeFloat = 60.0
    """The number of seconds between the checkpoints from which an interrupted run resumes."""
    at_a_time: PositiveInt | None = None
    """The largest number of folds or seeds that train in parallel. By default it is as many as fit
    in memory and save time."""

    @field_validator("accumulate")
    @classmethod
    def _one_is_off(cls, batches: int | None) -> int | None:
        return None if batches == 1 else batches  # so that both give one run id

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


class UpdateSettings(Pluggable):
    """A section that chooses a built-in option by `name`, or any class by `_target_`.

    A class gets only the keys that were set, so that its own defaults hold for the others.
    """

    NOT_ARGUMENTS: ClassVar[tuple[str, ...]] = ("target", "monitor", "interval")

    @model_validator(mode="before")
    @classmethod
    def _drop_name(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("_target_"):
            return {key: value for key, value in given.items() if key != "name"}
        return given

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.model_extra and not self.target:
            raise ValueError(f"{', '.join(self.model_extra)} needs a `_target_` that takes it")
        return self

    @model_serializer(mode="wrap")
    def _dump(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        left_out = self._unset() if self.target else ()
        return {key: value for key, value in dump(self).items() if key not in left_out}

    def arguments(self) -> dict[str, Any]:
        """Return the keyword arguments for the class that `_target_` names."""
        return self.model_dump(exclude=set(self.NOT_ARGUMENTS))

    def _unset(self) -> set[str]:
        return type(self).model_fields.keys() - self.model_fields_set

    def _unused_by_class(self) -> dict[str, str]:
        return dict.fromkeys(self._unset(), f"{self.target} has no such setting")


class OptimizerSettings(UpdateSettings):
    target: str | None = Field(None, alias="_target_")
    """The dotted path of any `torch.optim.Optimizer`, which then replaces `name`. The section's
    other keys are its arguments, and `train.lr` is its learning rate."""
    name: Literal["adam", "adamw", "sgd", "asam"] = "adam"
    """The optimiser. `asam` is adaptive sharpness-aware minimisation on top of SGD."""
    weight_decay: NonNegativeFloat = 0.0
    """The L2 penalty or, in AdamW, the decoupled weight decay."""
    momentum: float = Field(0.9, ge=0, lt=1)
    """The momentum of SGD and ASAM."""
    rho: PositiveFloat = 0.5
    """The radius ρ of ASAM's perturbation of the weights."""
    eta: NonNegativeFloat = 0.01
    """ASAM scales the perturbation of each weight by the weight's absolute value plus this constant
    η."""

    def unused(self) -> dict[str, str]:
        if self.target:
            return self._unused_by_class()
        used = {"sgd": ["momentum"], "asam": ["momentum", "rho", "eta"]}.get(self.name, [])
        reason = f"optimizer={self.name} has no such setting"
        return {key: reason for key in ("momentum", "rho", "eta") if key not in used}


class ScheduleSettings(UpdateSettings):
    target: str | None = Field(None, alias="_target_")
    """The dotted path of any `torch.optim.lr_scheduler.LRScheduler`, which then replaces `name`.
    The section's other keys are its arguments."""
    interval: Literal["epoch", "update"] | None = None
    """Whether the scheduler that `_target_` names steps after each epoch or after each update. By
    default `OneCycleLR` and `CyclicLR` step after each update, and all others after each epoch."""
    name: Literal["constant", "step", "plateau", "cosine"] = "constant"
    """The learning-rate schedule, which is applied once an epoch."""
    factor: float = Field(0.5, gt=0, lt=1)
    """The factor by which `step` and `plateau` multiply the learning rate."""
    every: PositiveInt = 50
    """The number of epochs between the reductions of `step`."""
    monitor: Literal["valid_score", "valid_loss", "train_loss"] = "valid_score"
    """The quantity that `plateau` watches for improvement."""
    patience: NonNegativeInt = 20
    """`plateau` reduces the learning rate after more than this many epochs without improvement."""
    threshold: NonNegativeFloat = 1e-4
    """The smallest relative change that `plateau` counts as an improvement."""
    floor: NonNegativeFloat = 0.0
    """The lowest learning rate of `plateau`, and the final one of `cosine`."""
    stop_under_floor: bool = False
    """Stop training when `plateau` would go below `floor`, instead of continuing at that rate."""
    warmup: NonNegativeInt = 0
    """The number of epochs over which `cosine` first rises to the full learning rate."""
    warmup_from: float | None = Field(None, gt=0, le=1)
    """The fraction of the learning rate that the first epoch uses. Setting it makes the warm-up end
    one epoch later."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name == "plateau" and self.stop_under_floor and not self.floor:
            raise ValueError("stop_under_floor needs a floor, such as schedule.floor=1e-5")
        return self

    def unused(self) -> dict[str, str]:
        if self.target:
            return self._unused_by_class()
        used = {
            "constant": [],
            "step": ["factor", "every"],
            "plateau": ["factor", "monitor", "patience", "threshold", "floor", "stop_under_floor"],
            "cosine": ["floor", "warmup", "warmup_from"],
        }[self.name]
        reason = f"schedule={self.name} has no such setting"
        used += ["name", "target"]
        return {key: reason for key in type(self).model_fields if key not in used}


class WandbSettings(Settings):
    mode: Literal["disabled", "offline", "online"] = "disabled"
    """Set this to `offline` or `online` to also log runs to Weights & Biases."""
    project: str = "ngnn"
    """The W&B project."""
    entity: str | None = None
    """The W&B user or team. By default it is your login's default entity."""
    group: str | None = None
    """The W&B group. By default it is the experiment's name, or else the data set's."""
    tags: list[str] = []
    """The tags of the W&B run."""


class PredictSettings(Settings):
    members: Literal["auto", "selected", "ensemble"] = "auto"
    """The models whose predictions are averaged: each fold's `selected` epoch, or its `ensemble`
    checkpoints. `auto` uses the checkpoints if there are any."""
    coverage: float = Field(0.9, gt=0, lt=1)
    """The fraction of true values that should lie between `NAME_low` and `NAME_high`."""
    explain: bool = False
    """Also write each atom's or node's attribution for the predictions, and draw the molecules."""
    labelled: bool = False
    """When predicting for the nodes of an edge list, include those that already have labels."""
    top: PositiveInt = 100
    """The number of most likely missing links to list, for a run on links when `dataset.path` is
    unset."""
    candidates: PositiveInt = 10_000
    """The largest number of pairs that are scored to find the `top` links. In a network with more
    pairs, the candidates are chosen by short walks."""
    embeddings: list[Literal["graph", "node"]] = []
    """The embeddings to write along with the predictions."""
    trust: bool = False
    """Allow a run's folder to name classes from outside this package, which are then imported and
    run."""
