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
    """An MLP that is written as a list of steps, and whose batch norms weight shared rows.

    For example, `Steps(["linear:2x", "norm", "relu", "linear"], 16, 32)` maps 16 channels to 64 and
    then to 32. Consecutive steps are fused where that is faster. The steps are:

    - `linear` maps to `width`, `linear:64` to 64 channels, and `linear:2x` to twice `width`.
    - `linear:half` and `linear:double` halve and double the current number of channels.
    - `linear:nobias` and `linear:64:nobias` have no bias.
    - `norm` is `BatchNorm`, and `dropout:0.5` is `Dropout`.
    - `relu`, `elu`, `gelu`, `sigmoid` and `tanh` are activations, and `l2` scales to unit length.

    Args:
        steps: The steps, in order.
        in_channels: The width of the input.
        width: The width that `linear` maps to. It defaults to `in_channels`.

    Shapes:
        x: `[rows, in_channels]`
        size: `[rows]`
        output: `[rows, self.out_channels]`
    """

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
                raise UserError(f"{step!r} is not a step. See `ngnn.nn.Steps` for the steps.")

    def _linear(self, options: list[str], width: int) -> nn.Linear:
        size = next((option for option in options if option != "nobias"), "1x")
        relative = {"half": max(self.out_channels // 2, 1), "double": 2 * self.out_channels}
        size = str(relative.get(size, size))
        out_channels = max(round(float(size[:-1]) * width), 1) if "x" in size else int(size)
        linear = Linear(self.out_channels, out_channels, bias="nobias" not in options)
        self.out_channels = out_channels
        return linear

    def forward(self, x: Tensor, size: Tensor | None = None) -> Tensor:
        """Apply the steps to each row.

        Args:
            x: The input, `[rows, in_channels]`.
            size: The number of copies that each row stands for, such as `block.size`. Only batch
                norms use it. None means one each.

        Returns:
            The output, `[rows, self.out_channels]`.
        """
        return run(self.steps, x, size)

    @property
    def rows_independent_from(self) -> int:
        """The index of the step after the last batch norm. From there on, rows do not interact."""
        norms = [i for i, step in enumerate(self.steps) if isinstance(step, BatchNorm)]
        return max(norms, default=-1) + 1


def run(
    steps: Iterable[nn.Module], x: Tensor, size: Tensor | None, last_size: Tensor | None = None
) -> Tensor:
    """Apply the steps in order, fusing linear maps with the norms and ReLUs that follow them.

    If `last_size` is given and the last step is a batch norm, it replaces `size` for that norm.
    """
    pending: list[Any] = list(steps)[::-1]

    def next_size() -> Tensor | None:
        """Return the row weights for the step that was just taken from `pending`."""
        return size if pending or last_size is None else last_size

    def is_next(kind: type, place: int = 1) -> bool:
        """Return True if the pending step number `place` has this type, and can be fused."""
        step = pending[-place] if len(pending) >= place else None
        fusible = type(step) is kind and (kind is not BatchNorm or pending[-place].suits_kernels)
        return fusible and not has_hooks(pending[-place])

    def starts_chain() -> bool:
        weight = pending[-1].weight
        return is_next(BatchNorm, 2) or (is_next(nn.ReLU, 2) and worth_chaining(x, weight))

    while pending:
        stages: list[Stage] = []
        while is_next(Linear) and can_chain(x, pending[-1].weight) and (stages or starts_chain()):
            linear = pending.pop()
            after = pending.pop() if is_next(BatchNorm) or is_next(nn.ReLU) else None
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
            if type(step) is Linear and not has_hooks(step) and is_next(nn.ReLU):
                x = x.relu_()  # safe in place: backward does not read the map's output
                pending.pop()
    return x


def has_hooks(*modules: nn.Module) -> bool:
    """Return True if any of the modules has a hook, and so must be called and not fused."""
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
    """Build the `Steps` inside a layer, which must end at `out_channels` and have no dropout."""
    if any(step.startswith("dropout") for step in steps):
        raise UserError("Dropout cannot be a step inside a layer. Set the base GNN's `dropout`.")
    network = Steps(steps, in_channels, out_channels)
    if network.out_channels != out_channels:
        raise UserError(
            f"The steps {list(steps)} end at width {network.out_channels}, but the layer's is "
            f"{out_channels}. Make the last linear step a plain `linear`."
        )
    return network


def projection(in_channels: int, out_channels: int) -> nn.Module:
    """Build a linear map, or the identity if the widths are equal."""
    return nn.Identity() if in_channels == out_channels else Linear(in_channels, out_channels)
