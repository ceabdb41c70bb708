"""A cache for resistance distances, which take longer than the rest of an extraction."""

import threading
from dataclasses import replace

import numpy as np

from ngnn import ragged
from ngnn.bags.copies import Copies
from ngnn.bags.extraction import Extraction, Slots
from ngnn.bags.policies import Policy

NEVER_SEEN, SEEN = -2, -1
_LOCK = threading.Lock()
"""Guards every cache against the extracting threads. A lock in each would prevent `deepcopy`."""


class ResistanceCache:
    """Extracts subgraphs, and caches the resistances of those that are asked for repeatedly.

    Args:
        extraction: What to extract.
        count: The number of subgraphs in the data set.
        room: The most bytes that the cache may hold.
    """

    def __init__(self, extraction: Extraction, count: int, room: float) -> None:
        self._extraction, self._room = extraction, room
        self._without = replace(extraction, labels=extraction.labels - {"resistance"})
        policy = extraction.policy
        repeatable = not policy.random and type(policy).finish is Policy.finish
        self._enabled = repeatable and extraction.order == 1 and "resistance" in extraction.labels
        self._start = np.full(count * self._enabled, NEVER_SEEN)
        self._values, self._used = np.empty((0, 1 + policy.paired), np.int64), 0

    def extract(self, graphs: Copies, slots: Slots, seed: int, numbers: np.ndarray) -> Copies:
        """Extract the slots. `numbers` gives their numbers among the data set's subgraphs."""
        if not self._enabled:
            return self._extraction.extract(graphs, slots, seed)
        with _LOCK:
            start, values = self._start[numbers], self._values
        if (start < 0).any():
            copies = self._extraction.extract(graphs, slots, seed)
            with _LOCK:
                self._keep(numbers, copies)
            return copies
        copies = self._without.extract(graphs, slots, seed)
        rows = np.arange(len(copies)) + np.repeat(start - copies.ptr[:-1], copies.sizes)
        copies.labels["resistance"] = values.take(rows, axis=0)
        return copies

    def _keep(self, numbers: np.ndarray, copies: Copies) -> None:
        """Cache the subgraphs that are seen for the second time, so one pass stores nothing."""
        new = np.flatnonzero(self._start[numbers] == SEEN)
        self._start[numbers] = np.maximum(self._start[numbers], SEEN)
        ptr, rows = ragged.gather(copies.ptr, new)
        end, width = self._used + len(rows), self._values.shape[1]
        most = self._room / (width * self._values.itemsize)
        if end > most:
            return
        if end > len(self._values):
            larger = np.empty((int(min(2 * end, most)), width), np.int64)
            larger[: self._used] = self._values[: self._used]
            self._values = larger
        self._values[self._used : end] = copies.labels["resistance"][rows]
        self._start[numbers[new]], self._used = self._used + ptr[:-1], end
