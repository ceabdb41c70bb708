"""Operations on the colours of `ngnn.bags.hashing`. None of them depends on the order of rows."""

from collections.abc import Callable

import numpy as np

from ngnn.bags.copies import Copies
from ngnn.bags.hashing import NO_INDEX, absorb, blank, mix, number, refine
from ngnn.jit import jit

Round = Callable[[np.ndarray], np.ndarray]


def joined(*parts: np.ndarray) -> np.ndarray:
    """Row by row, one colour for the tuple of these colours."""
    colours = blank(len(parts[0]))
    for part in parts:
        absorb(colours, part)
    return colours


@jit
def pooled(colours: np.ndarray, group: np.ndarray, num_groups: int) -> np.ndarray:
    """For each group, one colour for the multiset of its rows' colours."""
    sums = np.zeros((num_groups, 2), np.uint64)
    for row in range(len(colours)):
        sums[group[row], 0] += mix(colours[row, 0])
        sums[group[row], 1] += mix(colours[row, 1])
    return mix(~sums)


def passed(colours: np.ndarray, graphs: Copies, edge_colours: np.ndarray) -> np.ndarray:
    """One round of 1-WL. It reads `edge_colours` unless there are none."""
    edge = graphs.edge if len(edge_colours) else NO_INDEX
    return refine(colours, colours, graphs.edge_ptr, graphs.neighbour, edge, edge_colours)


def refined(colours: np.ndarray, step: Round, ptr: np.ndarray, rounds: int | None) -> np.ndarray:
    """The colours after `rounds` steps; or else, for each unit of rows, after its first idle step.

    A step is idle if it splits no class of the unit. Two units that agree after such a step agree
    for ever, and equivalent units reach it together. So units can be compared without ever being
    in memory at once, and the outcome is that of refining their union until it is stable.
    """
    if rounds:
        for _ in range(rounds):
            colours = step(colours)
        return colours
    final, classes = np.empty_like(colours), np.zeros(len(ptr) - 1, np.int64)
    while _retire_stable(colours, ptr, classes, final):
        colours = step(colours)
    return final


@jit
def _retire_stable(
    colours: np.ndarray, ptr: np.ndarray, classes: np.ndarray, final: np.ndarray
) -> bool:
    """Copy to `final` the units with no more `classes` than before, and say if any are left."""
    settled = -1
    for unit in range(len(classes)):
        if classes[unit] != settled:
            own = colours[ptr[unit] : ptr[unit + 1]]
            count = len(number(own)[1])
            if count > classes[unit]:
                classes[unit] = count
            else:
                final[ptr[unit] : ptr[unit + 1]], classes[unit] = own, settled
    return (classes != settled).any()
