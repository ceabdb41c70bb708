"""The settings that choose the loss."""

from typing import Any, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from ngnn.settings import Pluggable

VALUE_LOSSES = ("l1", "mse", "huber")
CLASS_LOSSES = ("cross_entropy", "focal")
_USED_BY = {"delta": ("huber",), "gamma": ("focal",), "label_smoothing": ("auto", "cross_entropy")}


class LossSettings(Pluggable):
    name: str = "auto"
    """The loss: `l1`, `mse` or `huber` for real values, and `cross_entropy` or `focal` for classes.
    `auto` is cross-entropy for classes and `train.regression_loss` for real values."""
    target: str | None = Field(None, alias="_target_")
    """The dotted path of a loss class or function, torch's or your own, to use instead."""
    delta: PositiveFloat | None = None
    """The error at which `huber` turns from quadratic to linear. `loss=huber` sets it to 1."""
    gamma: NonNegativeFloat | None = None
    """The exponent with which `focal` discounts easy examples. `loss=focal` sets it to 2."""
    label_smoothing: float | None = Field(None, ge=0, lt=1)
    """The fraction of each label that cross-entropy spreads evenly over all classes."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.target:
            return self
        if self.name not in (names := ("auto", *VALUE_LOSSES, *CLASS_LOSSES)):
            raise ValueError(f"{self.name} is none of {', '.join(names)}, so it needs a _target_")
        if self.model_extra:
            key = next(iter(self.model_extra))
            raise ValueError(f"loss.{key} is not a setting; only a loss._target_ takes other keys")
        for key in ("delta", "gamma"):
            if self.name in _USED_BY[key] and getattr(self, key) is None:
                raise ValueError(f"{self.name} needs loss.{key}; choose it with loss={self.name}")
        return self

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of the class or function that `_target_` names."""
        declared = {key: value for key in _USED_BY if (value := getattr(self, key)) is not None}
        return declared | (self.model_extra or {})

    def unused(self) -> dict[str, str]:
        if self.target:
            return {"name": "loss._target_ chooses the loss"}
        reason = f"loss={self.name} has no such setting"
        return {key: reason for key, names in _USED_BY.items() if self.name not in names}
