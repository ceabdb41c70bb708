"""Upper bounds on the size of a grouping's groups, which the host reads without a GPU sync.

A *hub* is a very large group. The bound only decides how a GPU divides the work: a sum is correct
with any bound, or with none.
"""

from torch import Tensor

HUB = 1024
"""A group with more entries than this is split over several Triton programs."""


def bound_groups(ptr: Tensor, longest: int) -> None:
    """Record that no group of `ptr` is longer than `longest`, in any batch loaded into it."""
    vars(ptr)["longest_group"] = longest  # an attribute stays with the tensor in an operator


def may_have_hub(ptr: Tensor, entries: int) -> bool:
    return min(entries, vars(ptr).get("longest_group", entries)) > HUB
