"""Bags that mark only a few nodes, so that they grow linearly with the graph."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import Field, PositiveInt

from ngnn.bags.centrality import most_central
from ngnn.bags.copies import Copies
from ngnn.bags.encodings import cached
from ngnn.bags.policies import Policy
from ngnn.data.graphs import Graphs


class Central(Policy):
    """Gives a marked copy of the whole graph to each of its most central nodes.

    This is the policy of Southern et al., "Balancing Efficiency and Expressiveness: Subgraph GNNs
    with Walk-Based Centrality". The centrality of node v is Σ (Aᵏ)_vv / k!.

    Args:
        copies: The number of nodes that get a subgraph. A smaller graph gives one to every node.
        walk_length: The largest k in the centrality's sum.
    """

    title = "central"
    node_based = False
    picks_roots = marks_root = keeps_every_node = True

    class Settings(Policy.Settings):
        copies: PositiveInt = 2
        """The nodes that get a subgraph, or all of a smaller graph's. HyMN adds an unmarked one."""
        walk_length: int = Field(20, ge=2, le=64)
        """The longest closed walks that count towards a node's centrality."""

    def prepared(self, graphs: Graphs, cache_dir: Path | None = None, threads: int = 1) -> Graphs:
        count, steps = min(self.settings.copies, graphs.num_nodes.max()), self.settings.walk_length
        name = f"central{count}of{steps}"
        picked = cached(graphs, name, cache_dir, most_central, int(count), steps, threads)
        return replace(graphs, picked=picked)

    def count(self, graphs: Copies) -> np.ndarray:
        return np.minimum(graphs.sizes, self.settings.copies)

    def roots(self, graphs: Copies, parent: np.ndarray, number: np.ndarray) -> np.ndarray:
        assert graphs.picked is not None
        return graphs.ptr[parent] + graphs.picked[parent, number]


class CentralAndUnmarked(Central):
    """Gives the unmarked graph first, and then the subgraphs of `Central`."""

    keeps_root = False

    def count(self, graphs: Copies) -> np.ndarray:
        return super().count(graphs) + 1

    def roots(self, graphs: Copies, parent: np.ndarray, number: np.ndarray) -> np.ndarray:
        return np.where(number > 0, super().roots(graphs, parent, number - 1), -1)
