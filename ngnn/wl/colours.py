"""Operations on colours (see `ngnn.bags.hashing`). None depends on the order of the rows."""

from collections.abc import Callable

import numpy as np

from ngnn.bags.copies import Copies
from ngnn.bags.hashing import NO_INDEX, absorb, blank, mix, number, refine
from ngnn.jit import jit

Round = Callable[[np.ndarray], np.ndarray]


def joined(*parts: np.ndarray) -> np.ndarray:
    """Hash several arrays of colours into one, row by row."""
    colours = blank(len(parts[0]))
    for part in parts:
        absorb(colours, part)
    return colours


@jit
def pooled(colours: np.ndarray, group: np.ndarray, num_groups: int) -> np.ndarray:
    """Hash the multiset of each group's colours into one colour for that group."""
    sums = np.zeros((num_groups, 2), np.uint64)
    for row in range(len(colours)):
        sums[group[row], 0] += mix(colours[row, 0])
        sums[group[row], 1] += mix(colours[row, 1])
    return mix(~sums)


def passed(colours: np.ndarray, graphs: Copies, edge_colours: np.ndarray) -> np.ndarray:
    """Run one round of 1-WL. Edges have no colours if `edge_colours` is empty."""
    edge = graphs.edge if len(edge_colours) else NO_INDEX
    return refine(colours, colours, graphs.edge_ptr, graphs.neighbour, edge, edge_colours)


def refined(colours: np.ndarray, step: Round, ptr: np.ndarray, rounds: int | None) -> np.ndarray:
    """Apply `step` to the colours `rounds` times or, if `rounds` is None, until they are stable.

    `ptr` divides the rows into units, such as subgraphs or bags. A unit keeps the colours from the
    first step that splits none of its colour classes. Equivalent units reach that step together,
    and units that agree then agree for ever. So the result tells apart the same units as refining
    their disjoint union would, although they never need to be in memory together.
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
    """Copy the colours of each unit that has just become stable to `final`.

    `classes` holds each unit's number of colour classes, and is updated in place. Return whether
    any unit is still changing.
    """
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
