"""What the host knows of the longest group of a grouping, without reading from the device.

It only decides how a GPU divides the work. A sum is right with any bound, or with none.
"""

from torch import Tensor

HUB = 1024
"""A group of more entries is worth splitting over several programs."""


def bound_groups(ptr: Tensor, longest: int) -> None:
    """Note that no group of `ptr` exceeds this length, in any batch that is loaded into it."""
    vars(ptr)["longest_group"] = longest  # it travels with the tensor through the operators


def may_have_hub(ptr: Tensor, entries: int) -> bool:
    return min(entries, vars(ptr).get("longest_group", entries)) > HUB
