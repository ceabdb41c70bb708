"""Linear maps that use ngnn's kernels where those are faster than torch's."""

from torch import Tensor, nn

from ngnn.ops.chains import run_stages, worth_chaining
from ngnn.ops.cpu.normalising import RELU


class Linear(nn.Linear):
    """A drop-in `torch.nn.Linear` that uses ngnn's kernels where they are faster than torch's.

        y = x Wᵀ + b

    It has the same parameters, initialisation and state dict as torch's module.

    Args:
        in_features: The width of the input.
        out_features: The width of the output.
        bias: If false, the layer has no bias.

    Shapes:
        x: `[rows, in_features]`
        output: `[rows, out_features]`
    """

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    """Compute `torch.nn.functional.linear(x, weight, bias)`, followed by ReLU if `relu` is set."""
    if worth_chaining(x, weight) and x.shape[1:] == weight.shape[1:]:  # the kernels check no bounds
        usual_bias = bias is None or (bias.shape, bias.dtype) == (weight.shape[:1], weight.dtype)
        if usual_bias:
            return run_stages(x, [RELU if relu else None], weight, bias, None, None)
    y = nn.functional.linear(x, weight, bias)
    return y.relu_() if relu else y  # safe in place: backward does not read y
