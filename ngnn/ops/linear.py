"""Linear maps, by our own kernels where those are faster than torch's."""

from torch import Tensor, nn

from ngnn.ops.chains import run_stages, worth_chaining
from ngnn.ops.cpu.normalising import RELU


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    """Return `torch.nn.functional.linear` of the arguments, followed by ReLU if asked."""
    if worth_chaining(x, weight) and x.shape[1:] == weight.shape[1:]:  # the kernels check no bounds
        usual_bias = bias is None or (bias.shape, bias.dtype) == (weight.shape[:1], weight.dtype)
        if usual_bias:
            return run_stages(x, [RELU if relu else None], weight, bias, None, None)
    y = nn.functional.linear(x, weight, bias)
    return y.relu_() if relu else y  # no gradient needs the map's output
