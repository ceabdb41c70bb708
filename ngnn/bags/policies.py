"""The rules that turn a graph into a bag of subgraphs."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from ngnn import ragged
from ngnn.bags import hashing
from ngnn.bags.balls import balls
from ngnn.bags.copies import Copies, Selection
from ngnn.data.graphs import Graphs, Summary
from ngnn.errors import UserError
from ngnn.settings.parts import Part, Probability


class Policy(Part):
    """The base class of the rules that turn a graph into a bag of subgraphs.

    By default, the bag holds the whole graph once for each node. The methods work on arrays and on
    many subgraphs at once: a subgraph is identified by its `parent` graph and its `number` in that
    graph's bag. To write a policy of your own, subclass `CustomPolicy`.

    Args:
        *values: The policy's settings, in the order of the fields of its `Settings` class.
        **settings: The policy's settings, by name.
    """

    node_based: ClassVar[bool] = True
    """True if there is one subgraph for each node. Node `i` is then the root of subgraph `i`."""
    keeps_root: ClassVar[bool] = True
    """True if each subgraph contains its root, so that distances from the root are defined."""
    marks_root: ClassVar[bool] = False
    """True if the model's input marks the root of each subgraph."""
    marks_nodes: ClassVar[bool] = False
    """True if the model's input marks a set of nodes that the policy chooses in each subgraph."""
    picks_roots: ClassVar[bool] = False
    """True if only the nodes that `prepared` lists in `Graphs.picked` get a subgraph."""
    paired: ClassVar[bool] = False
    """True if each subgraph has a partner: a second marked node, with distances of its own."""
    keeps_every_node: ClassVar[bool] = False
    """True if each subgraph contains all the nodes of its graph."""
    plain: ClassVar[bool] = False
    """True if the bag is just the graph itself."""
    random: ClassVar[bool] = False
    """True if the bag is drawn anew at every pass, so that it cannot be cached."""

    def __init__(self, *values: Any, **settings: Any) -> None:
        names = list(self.Settings.model_fields)[: len(values)]
        super().__init__(**dict(zip(names, values, strict=True)), **settings)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.settings)})"

    @classmethod
    def check_declarations(cls) -> None:
        """Raise `UserError` if the class contradicts what it declares."""

    @classmethod
    def mark_labels(cls) -> tuple[str, ...]:
        """Return the labels that the model's input marks, out of `root` and `mark`."""
        return ("root",) * cls.marks_root + ("mark",) * cls.marks_nodes

    @property
    def roots_every_node(self) -> bool:
        """True if every node is the root of at least one subgraph."""
        return self.node_based or self.paired

    @property
    def reach(self) -> int | None:
        """The radius around a root that determines its subgraph, or None if there is no limit."""
        return None

    def for_data(self, summary: Summary) -> Policy:
        """Return the policy with the settings that depend on the data set filled in."""
        return self

    def prepared(self, graphs: Graphs, cache_dir: Path | None = None, threads: int = 1) -> Graphs:
        """Return the graphs with whatever the policy precomputes, such as its choice of roots."""
        return graphs

    def count(self, graphs: Copies) -> np.ndarray:
        """Return the number of subgraphs of each graph."""
        return graphs.sizes

    def sizes(self, graphs: Copies, parent: np.ndarray, number: np.ndarray) -> np.ndarray:
        """Return an upper bound on the number of nodes in each subgraph."""
        return graphs.ptr[parent + 1] - graphs.ptr[parent]

    def select(self, graphs: Copies, parent: np.ndarray, number: np.ndarray) -> Selection:
        """Return the nodes that each subgraph keeps, and the edges that it removes."""
        return Selection(*ragged.gather(graphs.ptr, parent))

    def roots(self, graphs: Copies, parent: np.ndarray, number: np.ndarray) -> np.ndarray | None:
        """Return each subgraph's root as a row of `graphs`, or -1 if it has none.

        Return None if the policy has no roots at all.
        """
        return graphs.ptr[parent] + number if self.node_based else None

    def partners(self, graphs: Copies, parent: np.ndarray, number: np.ndarray) -> np.ndarray:
        """Return each subgraph's partner as a row of `graphs`. Only `paired` policies have one."""
        raise NotImplementedError

    def finish(self, copies: Copies, number: np.ndarray, seed: int) -> Copies:
        """Return the extracted subgraphs after any last change, such as adding a label."""
        return copies


class Whole(Policy):
    """Gives the graph itself, once. This turns the model into a plain GNN."""

    node_based = keeps_root = False
    plain = keeps_every_node = True

    def count(self, graphs: Copies) -> np.ndarray:
        return np.ones_like(graphs.sizes)


class Identity(Policy):
    """Gives the whole graph, unmarked, once for each node.

    This is the NULL policy of Frasca et al., "Understanding and Extending Subgraph GNNs by
    Rethinking Their Symmetries". It helps only a scheme that treats roots specially, such as SUN.
    """

    title = "NULL"
    keeps_every_node = True


class NodeMarked(Policy):
    """Gives the whole graph once for each node, with that node marked.

    This is the NM policy of Frasca et al., "Understanding and Extending Subgraph GNNs by Rethinking
    Their Symmetries".
    """

    title = "NM"
    marks_root = keeps_every_node = True


class Ego(Policy):
    """Gives, for each node, the subgraph induced by the nodes at most `hops` away.

    This is the policy of Zhang and Li, "Nested Graph Neural Networks", and the EGO policy of
    Bevilacqua et al., "Equivariant Subgraph Aggregation Networks".

    Args:
        hops: The radius of an ego network.
        max_per_hop: If given, at most this many nodes are kept at each distance from the root. They
            are drawn at random, but a graph always gets the same draw.
    """

    title = "EGO"

    class Settings(Policy.Settings):
        hops: NonNegativeInt = 3
        """The depth of an ego network."""
        max_per_hop: PositiveInt | None = None
        """Keep at most this many nodes at each distance from the root, drawn once."""

    @property
    def reach(self) -> int | None:
        return self.settings.hops if type(self).select is Ego.select else None

    def sizes(self, graphs: Copies, parent: np.ndarray, number: np.ndarray) -> np.ndarray:
        return np.diff(self._search(graphs, parent, number, keep=False).ptr)

    def select(self, graphs: Copies, parent: np.ndarray, number: np.ndarray) -> Selection:
        return self._search(graphs, parent, number, keep=True)

    def _search(
        self, graphs: Copies, parent: np.ndarray, root: np.ndarray, keep: bool
    ) -> Selection:
        structure = graphs.ptr, graphs.edge_ptr, graphs.neighbour
        cap = self.settings.max_per_hop or len(graphs)
        key = root if graphs.numbers is None else graphs.numbers[graphs.ptr[parent] + root]
        return Selection(*balls(*structure, parent, root, key, self.settings.hops, cap, keep))


class EgoPlus(Ego):
    """Gives each node's ego network, with its root marked.

    This is the EGO+ policy of Bevilacqua et al., "Equivariant Subgraph Aggregation Networks".

    Args:
        hops: The radius of an ego network.
        max_per_hop: If given, at most this many nodes are kept at each distance from the root.
    """

    title = "EGO+"
    marks_root = True


class NodeDeleted(Policy):
    """Gives, for each node, the graph without that node. A graph of one node gives itself.

    This is the ND policy of Bevilacqua et al., "Equivariant Subgraph Aggregation Networks". It is
    also used by Cotta et al., "Reconstruction for Powerful Graph Representations".
    """

    title = "ND"
    keeps_root = False

    def select(self, graphs: Copies, parent: np.ndarray, number: np.ndarray) -> Selection:
        ptr, members = ragged.gather(graphs.ptr, parent)
        shrinks = np.diff(ptr) > 1
        deleted = (ptr[:-1] + number)[shrinks]
        return Selection(ptr - ragged.pointers(shrinks), np.delete(members, deleted))


class EdgeDeleted(Policy):
    """Gives, for each edge, the graph without that edge. A graph with no edges gives itself.

    This is the ED policy of Bevilacqua et al., "Equivariant Subgraph Aggregation Networks".
    """

    title = "ED"
    keeps_every_node = True
    node_based = keeps_root = False

    def count(self, graphs: Copies) -> np.ndarray:
        return np.maximum(np.diff(graphs.edge_ptr[graphs.ptr]) // 2, 1)

    def select(self, graphs: Copies, parent: np.ndarray, number: np.ndarray) -> Selection:
        present, parent_rank = np.unique(parent, return_inverse=True)
        entry_ptr, entries = ragged.gather(graphs.edge_ptr[graphs.ptr], present)
        targets = np.searchsorted(graphs.edge_ptr, entries, side="right") - 1
        edges = np.stack([graphs.neighbour[entries], targets], axis=1)
        edges = edges[edges[:, 0] < edges[:, 1]]
        cutting = np.flatnonzero(np.diff(entry_ptr)[parent_rank])
        chosen = edges[(entry_ptr[parent_rank] // 2 + number)[cutting]]
        return Selection(*ragged.gather(graphs.ptr, parent), np.column_stack([cutting, chosen]))


class NodeDropped(Policy):
    """Gives several copies of the whole graph, in each of which random nodes are dropped.

    This is the policy of Papp et al., "DropGNN: Random Dropouts Increase the Expressiveness of
    Graph Neural Networks". A dropped node's input is set to zero. The nodes are drawn anew at every
    pass.

    Args:
        copies: The number of subgraphs of each graph. It defaults to the data set's mean number of
            nodes. `Nest` sees no data set, so it needs a value.
        probability: The chance that a node is dropped. It defaults to 2 / (1 + copies).
        delete: If true, a dropped node also loses its edges.
    """

    node_based = keeps_root = False
    random = keeps_every_node = True

    class Settings(Policy.Settings):
        copies: PositiveInt | None = None
        """The subgraphs per graph; by default the mean number of nodes."""
        probability: Probability | None = None
        """The chance that a node is dropped; by default 2 / (1 + copies)."""
        delete: bool = False
        """Also cut the edges of a dropped node, whose input is zeroed."""

    def for_data(self, summary: Summary) -> Policy:
        fitted, copies = copy(self), self.settings.copies or round(summary.mean_nodes)
        fitted.settings = self.settings.model_copy(update={"copies": copies})
        return fitted

    def count(self, graphs: Copies) -> np.ndarray:
        if self.settings.copies is None:
            raise UserError("NodeDropped needs its number of copies, as in NodeDropped(copies=8).")
        return np.full_like(graphs.sizes, self.settings.copies)

    def kept(self, seed: int, number: np.ndarray, node: np.ndarray) -> np.ndarray:
        """Return whether each `node` is kept in the subgraph with the matching `number`."""
        given = self.settings.probability
        probability = 2 / (1 + self.settings.copies) if given is None else given
        if probability >= 1:
            raise UserError("With one copy, every node would be dropped. Set policy.probability.")
        return hashing.uniform(seed, number, node) >= probability

    def finish(self, copies: Copies, number: np.ndarray, seed: int) -> Copies:
        kept = self.kept(seed, np.repeat(number, copies.sizes), copies.node)
        copies.labels["kept"] = kept.astype(np.int32)[:, None]
        if not self.settings.delete:
            return copies
        stays = kept[copies.neighbour] & kept[ragged.owners(copies.edge_ptr)]
        edge_ptr = ragged.pointers(stays)[copies.edge_ptr]
        return replace(
            copies, edge_ptr=edge_ptr, neighbour=copies.neighbour[stays], edge=copies.edge[stays]
        )
