"""A network whose missing edges are to be predicted."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ngnn import ragged
from ngnn.data.account import counted
from ngnn.data.dataset import Dataset, ListedPairs, Split, Target
from ngnn.data.graphs import Graphs
from ngnn.data.links import lone_ends, sides
from ngnn.data.links.pairs import NonEdges, are_among, edges_of, first_side_first, without
from ngnn.errors import UserError
from ngnn.settings.data import SplitSettings

LINK = Target("link", ("0", "1"))
FEWEST_OF_A_CLASS = 3
DEFAULT_FOLDS = 10
MOST_DRAWS = 30
"""In a small network, a split may by chance leave a part with nothing but lone ends."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Network(Dataset):
    """A data set whose examples are pairs of nodes, labelled by whether an edge joins them.

    The examples start with `fixed_pairs`. The rest are pairs without an edge, which each fold draws
    anew. Both ends of a pair lie in the same graph, and on different sides if there are sides.
    """

    fixed_pairs: np.ndarray
    """The examples that all folds share, `[pairs, 2]`: the edges, or the pairs that are listed."""

    @classmethod
    def from_dataset(
        cls, dataset: Dataset, bipartite: bool | None = None, own: bool = False
    ) -> Network:
        """Makes a network of what a reader gave, and notes its decisions in the `encoding`.

        Args:
            dataset: The graphs, with any names, sides and listed pairs.
            bipartite: If the reader gave no sides, they are looked for unless this is false.
            own: Whether these are a user's data. Benchmarks keep their published protocol.
        """
        graphs, side, remarks = dataset.graphs, dataset.side, list(dataset.remarks)
        decided = {key: value for key, value in dataset.encoding.items() if key == "reading"}
        if side is None and bipartite is not False:
            side = sides.find(graphs, required=bool(bipartite))
            if side is not None:
                decided["sides_by_colouring"] = True
                remarks.append(
                    f"Every edge joins one of {np.sum(side == 0):,} nodes to one of the other "
                    f"{np.sum(side == 1):,}, so the network has two sides, and pairs are drawn "
                    "across them. dataset.bipartite=false draws them from all nodes."
                )
        if own and not _is_complete(dataset.listed_pairs, graphs):
            decided["lone_ends"] = False
            if count := int(np.sum(graphs.degree == 1)):
                remarks.append(
                    f"{counted(count, 'node')} with just one edge. A pair with an end that has "
                    "no other edge is neither trained on nor scored, unless split.lone_ends=true."
                )
        names = dataset.node_names, dataset.graph_names
        network = cls.of(dataset.name, graphs, *names, side, dataset.listed_pairs)
        return replace(network, remarks=tuple(remarks), encoding=network.encoding | decided)

    @classmethod
    def of(
        cls,
        name: str,
        graphs: Graphs,
        names: Sequence[str] | np.ndarray | None = None,
        graph_names: Sequence[str] | np.ndarray | None = None,
        side: np.ndarray | None = None,
        listed: ListedPairs | None = None,
    ) -> Network:
        """Makes a network of its parts, which are those of `Dataset`.

        Without `names`, nodes go by their numbers, from 0 through all the graphs.
        """
        examples = _with_edges(listed, edges_of(graphs))
        free = len(NonEdges(graphs, side, examples.ends[~examples.linked]))
        if examples.split:
            drawn, split = _completed_split(name, examples.split, examples.linked, free)
        else:
            drawn, split = min(len(examples.ends), free) if examples.linked.all() else 0, None
        y = np.append(examples.linked, np.zeros(drawn))[:, None]
        edges, others = int(y.sum()), int((1 - y).sum())
        if min(edges, others) < FEWEST_OF_A_CLASS:
            raise UserError(
                f"{name} has {edges} edges and {others if drawn == 0 else free} pairs without one. "
                f"To train, validate and test on links takes at least {FEWEST_OF_A_CLASS} of each."
                + " Only pairs that join its two sides count."
                * (side is not None)
            )
        return cls(
            name,
            graphs,
            y,
            (LINK,),
            "rocauc",
            given_split=split,
            encoding={"format": "pairs"},
            level="link",
            node_names=None if names is None else np.array(names, object),
            graph_names=None if graph_names is None else np.array(graph_names, object),
            side=side,
            listed_pairs=listed,
            fixed_pairs=first_side_first(examples.ends, side),
        )

    @cached_property
    def fingerprint(self) -> str:
        """The same network has other examples if it leaves out lone ends, so it is other data."""
        if self.encoding.get("lone_ends", True):
            return super().fingerprint
        return hashlib.sha256(f"{super().fingerprint} without lone ends".encode()).hexdigest()[:32]

    @cached_property
    def names(self) -> list[str]:
        given = self.node_names
        return list(map(str, range(self.graphs.node_ptr[-1]) if given is None else given))

    @cached_property
    def owners(self) -> list[str]:
        """The name of each node's graph. It is empty if the graphs have no names."""
        if self.graph_names is None:
            return [""] * len(self.names)
        return np.repeat(self.graph_names, self.graphs.num_nodes).tolist()

    @cached_property
    def edges(self) -> np.ndarray:
        return edges_of(self.graphs)

    @property
    def listed_non_edges(self) -> np.ndarray:
        return self.fixed_pairs[self.y[: len(self.fixed_pairs), 0] == 0]

    @cached_property
    def unknown_pairs(self) -> NonEdges:
        """The pairs that are neither edges nor listed as having none."""
        return NonEdges(self.graphs, self.side, self.listed_non_edges)

    def splits(self, settings: SplitSettings) -> list[Split]:
        """Returns the split of every fold. The user's own split is a single fold."""
        count = 1 if self._own_split(settings) else settings.folds or DEFAULT_FOLDS
        return [self.split(settings, fold) for fold in range(count)]

    def split(self, settings: SplitSettings, fold: int) -> Split:
        """Returns the examples of a fold. Those that `lone_ends` leaves out are in no part."""
        random = np.random.RandomState([settings.seed, fold, 0])
        wanted = settings.lone_ends
        if self.encoding.get("lone_ends", True) if wanted is None else wanted:
            return self._divided(settings, random)
        pairs, linked = self.pairs(settings, fold), self.y[:, 0] == 1
        balance = None if len(self.listed_non_edges) else random
        for _ in range(MOST_DRAWS):
            whole = self._divided(settings, random)
            if kept := lone_ends.left_out(whole, self.graphs, pairs, linked, balance):
                return kept
        count = np.sum(self.graphs.degree[self.edges].min(axis=1) > 1)
        raise UserError(
            f"{self.name} is too sparse to score links on. Only {count:,} of its "
            f"{len(self.edges):,} edges join nodes that both have another edge, which leaves too "
            "few to train, validate and test on. split.lone_ends=true uses all pairs, but the "
            "score then flatters unless the data also list every node that has no edge."
        )

    def observed(self, settings: SplitSettings, fold: int) -> Graphs:
        """Returns the network without a fold's test edges, or without all that the user names."""
        split = self._own_split(settings) or self.split(settings, fold)
        return without(self.graphs, self.pairs(settings, fold)[split.test])

    def _divided(self, settings: SplitSettings, random: np.random.RandomState) -> Split:
        """Returns the user's own split, or else a random one that divides each class alike."""
        own = self._own_split(settings)
        if own and len(own.valid):
            return own
        parts = []
        for label in (1, 0):
            ids = np.flatnonzero(self.y == label)
            if own:
                test, rest = np.intersect1d(ids, own.test), np.intersect1d(ids, own.train)
                rest = random.permutation(rest)
            else:
                count = _portion(len(ids), settings.test_fraction, spare=2)
                test, rest = np.split(random.permutation(ids), [count])
            count = _portion(len(rest), settings.valid_fraction, spare=1)
            parts.append((rest[count:], rest[:count], test))
        return Split(*(np.sort(np.concatenate(both)) for both in zip(*parts, strict=True)))

    def pairs(self, settings: SplitSettings, fold: int) -> np.ndarray:
        """Returns the two ends of each example in this fold, as `[examples, 2]`."""
        random = np.random.RandomState([settings.seed, fold, 1])
        drawn = self.unknown_pairs.draw(len(self.y) - len(self.fixed_pairs), random)
        if self.given_split:  # each of its parts takes a stretch of the drawn pairs
            drawn = random.permutation(drawn)
        return np.concatenate([self.fixed_pairs, drawn])

    def _own_split(self, settings: SplitSettings) -> Split | None:
        if settings.kind not in ("auto", "given", "random"):
            raise UserError(
                f"split.kind={settings.kind} does not apply to links, which are split at random "
                "or as you give them. Use split.kind=random or split.kind=given."
            )
        if settings.kind == "given" and self.given_split is None:
            raise UserError(
                f"The links of {self.name} have no split of their own, so leave out split.kind. "
                "An edge list gives one in the column that dataset.split_column names. With "
                "dataset=pyg, let the _target_ return the three parts of RandomLinkSplit."
            )
        by_default = settings.kind == "auto" and settings.folds is None
        return self.given_split if settings.kind == "given" or by_default else None


def _is_complete(listed: ListedPairs | None, graphs: Graphs) -> bool:
    """Tells whether the user's pairs are to be used as they are, lone ends included.

    That holds for listed non-edges with a split, which are a protocol of their own, and for listed
    non-edges that name nodes without any edge, since having none is then no sign of a link.
    """
    if listed is None or listed.linked.all():
        return False
    return listed.split is not None or not graphs.degree[listed.ends].all()


def _with_edges(listed: ListedPairs | None, edges: np.ndarray) -> ListedPairs:
    """Adds the edges that are not listed, unless the list has edges of its own to train on."""
    if listed is None:
        return ListedPairs(edges, np.ones(len(edges), bool))
    split = listed.split
    if listed.linked[split.train if split else slice(None)].any():
        return listed
    edges = edges[~are_among(edges, listed.ends)]
    added = len(listed.ends) + np.arange(len(edges))
    return ListedPairs(
        np.concatenate([listed.ends, edges]),
        np.append(listed.linked, np.ones(len(edges), bool)),
        split and replace(split, train=np.append(split.train, added)),
    )


def _completed_split(name: str, split: Split, linked: np.ndarray, free: int) -> tuple[int, Split]:
    """Gives each part that lists only edges as many examples to draw, out of `free` pairs.

    Returns the number of these examples, and the split that includes them.
    """
    given = vars(split)
    wanted = np.array([len(ids) * linked[ids].all() for ids in given.values()])
    if wanted.sum() > free:
        wanted = wanted * free // wanted.sum()
    ptr, parts = len(linked) + ragged.pointers(wanted), []
    for (part, ids), start, stop in zip(given.items(), ptr, ptr[1:], strict=False):
        parts.append(np.append(np.sort(ids), np.arange(start, stop)).astype(np.int64))
        edges = int(linked[ids].sum())
        others = len(parts[-1]) - edges
        # Without a validation part, one is taken from the training part.
        fewest = 1 if len(split.valid) else {"train": 2, "valid": 0, "test": 1}[part]
        if min(edges, others) < fewest:
            raise UserError(
                f"The {part} part of the split of {name} has {edges} edges and {others} pairs "
                f"without one, but needs at least {fewest} of each. Move more pairs into it."
            )
    return int(wanted.sum()), Split(*parts)


def _portion(count: int, fraction: float, spare: int) -> int:
    """Takes a fraction of a count, rounded down, but takes at least one and leaves `spare`."""
    return int(np.clip(count * fraction + 1e-9, 1, count - spare))  # 0.29 × 100 = 28.999…
