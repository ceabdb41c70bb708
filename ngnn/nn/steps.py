"""Row-wise networks written as lists of steps, such as `[linear:2x, norm, relu, linear]`."""

from collections.abc import Iterable, Sequence
from typing import Any

from torch import Tensor, nn
from torch.nn.modules import module as torch_module

from ngnn.errors import UserError
from ngnn.ops import BatchNorm, Dropout, Linear
from ngnn.ops.chains import Stage, can_chain, chain, worth_chaining


class UnitLength(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.normalize(x, dim=1)


ACTIVATIONS = {
    "relu": nn.ReLU,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
}


class Steps(nn.Module):
    """`linear` maps to `width`, `linear:64` to 64 and `linear:2x` to twice `width`."""

    def __init__(self, steps: Sequence[str], in_channels: int, width: int | None = None) -> None:
        super().__init__()
        width = width or in_channels
        self.out_channels = in_channels
        self.steps = nn.ModuleList()
        for step in steps:
            name, *options = step.split(":")
            if name == "relu" and self.steps and isinstance(self.steps[-1], BatchNorm):
                self.steps[-1].relu = True
            elif name == "linear":
                self.steps.append(self._linear(options, width))
            elif name == "norm":
                self.steps.append(BatchNorm(self.out_channels))
            elif name == "dropout":
                self.steps.append(Dropout(float(options[0])))
            elif name == "l2":
                self.steps.append(UnitLength())
            elif name in ACTIVATIONS:
                self.steps.append(ACTIVATIONS[name]())
            else:
                raise UserError(f"{step!r} is not a step.")

    def _linear(self, options: list[str], width: int) -> nn.Linear:
        size = next((option for option in options if option != "nobias"), "1x")
        of_input = {"half": max(self.out_channels // 2, 1), "double": 2 * self.out_channels}
        size = str(of_input.get(size, size))
        out_channels = max(round(float(size[:-1]) * width), 1) if "x" in size else int(size)
        linear = Linear(self.out_channels, out_channels, bias="nobias" not in options)
        self.out_channels = out_channels
        return linear

    def forward(self, x: Tensor, size: Tensor | None = None) -> Tensor:
        """`size` gives the copies that each row stands for."""
        return run(self.steps, x, size)

    @property
    def rows_independent_from(self) -> int:
        """The first step after the last batch norm."""
        norms = [i for i, step in enumerate(self.steps) if isinstance(step, BatchNorm)]
        return max(norms, default=-1) + 1


def run(
    steps: Iterable[nn.Module], x: Tensor, size: Tensor | None, last_size: Tensor | None = None
) -> Tensor:
    """Apply the steps in turn. `last_size` is for a final batch norm that counts other rows."""
    pending: list[Any] = list(steps)[::-1]

    def next_size() -> Tensor | None:
        return size if pending or last_size is None else last_size

    def comes(kind: type, place: int = 1) -> bool:
        step = pending[-place] if len(pending) >= place else None
        usual = type(step) is kind and (kind is not BatchNorm or pending[-place].suits_kernels)
        return usual and not hooked(pending[-place])

    def starts_chain() -> bool:
        return comes(BatchNorm, 2) or (comes(nn.ReLU, 2) and worth_chaining(x, pending[-1].weight))

    while pending:
        stages: list[Stage] = []
        while comes(Linear) and can_chain(x, pending[-1].weight) and (stages or starts_chain()):
            linear = pending.pop()
            after = pending.pop() if comes(BatchNorm) or comes(nn.ReLU) else None
            stages.append((linear, after, next_size()))
            if after is None:
                break
        if stages:
            x = chain(stages, x)
        else:
            step = pending.pop()
            if isinstance(step, nn.SyncBatchNorm):
                raise UserError(
                    "ngnn's batch norms cannot be converted to SyncBatchNorm, which neither "
                    "weights shared rows nor applies their ReLU. Leave the conversion out."
                )
            x = step(x, next_size()) if isinstance(step, BatchNorm) else step(x)
            if type(step) is Linear and not hooked(step) and comes(nn.ReLU):
                x = x.relu_()  # no gradient needs the map's output
                pending.pop()
    return x


def hooked(*modules: nn.Module) -> bool:
    """Whether a hook waits for a call to one of these modules, so that none may be fused away."""
    for each in modules:
        if (
            each._forward_hooks
            or each._forward_pre_hooks
            or each._backward_hooks
            or each._backward_pre_hooks
        ):
            return True
    return bool(torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks)


def layer_steps(steps: Sequence[str], in_channels: int, out_channels: int) -> Steps:
    """Steps inside a layer, which must end at its width and treat equal rows alike."""
    if any(step.startswith("dropout") for step in steps):
        raise UserError("Dropout inside a layer is set by the base GNN's `dropout`, not as a step.")
    network = Steps(steps, in_channels, out_channels)
    if network.out_channels != out_channels:
        raise UserError(
            f"The steps {list(steps)} end at width {network.out_channels}, but the layer's is "
            f"{out_channels}. Make the last linear step a plain `linear`."
        )
    return network


def projection(in_channels: int, out_channels: int) -> nn.Module:
    """A linear map, unless the widths already agree."""
    return nn.Identity() if in_channels == out_channels else Linear(in_channels, out_channels)
