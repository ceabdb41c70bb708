"""The data set for link prediction: a network, its pairs of nodes and their splits."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ngnn import ragged
from ngnn.data.account import counted
from ngnn.data.dataset import Dataset, ListedPairs, Split, Target
from ngnn.data.encoding import EdgeListEncoding, LinkEncoding
from ngnn.data.graphs import Graphs
from ngnn.data.links import colouring, lone_ends
from ngnn.data.links.pairs import NonEdges, are_among, edges_of, first_side_first, without
from ngnn.errors import UserError
from ngnn.settings.data import SplitSettings

LINK = Target("link", ("0", "1"))
FEWEST_OF_A_CLASS = 3
DEFAULT_FOLDS = 10
MOST_DRAWS = 30
"""A random split is drawn up to this many times, until enough pairs without a lone end remain."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Network(Dataset):
    """A data set whose examples are pairs of nodes, labelled by whether an edge joins them.

    The first examples are `fixed_pairs`. The rest are negatives, which each fold samples anew. Both
    ends of a pair lie in the same graph, and on different sides if the network is bipartite.
    """

    encoding: LinkEncoding
    fixed_pairs: np.ndarray
    """The examples that are the same in every fold, `[pairs, 2]`: the edges or listed pairs."""

    @classmethod
    def from_dataset(
        cls, dataset: Dataset, bipartite: bool | None = None, own: bool = False
    ) -> Network:
        """Build a network from a reader's output, and record the decisions made in `encoding`.

        Args:
            dataset: The graphs, with any names, sides and listed pairs.
            bipartite: If the reader found no sides, None detects them, True requires them, and
                False treats the network as not bipartite.
            own: True for a user's data, where pairs with a lone end are left out by default.
                Benchmarks keep their published protocol.
        """
        graphs, side, remarks = dataset.graphs, dataset.side, list(dataset.remarks)
        encoding = LinkEncoding()
        if isinstance(dataset.encoding, EdgeListEncoding):
            encoding = encoding.updated(reading=dataset.encoding.reading)
        if side is None and bipartite is not False:
            side = colouring.find_sides(graphs, required=bool(bipartite))
            if side is not None:
                encoding = encoding.updated(sides_by_colouring=True)
                remarks.append(
                    f"Every edge joins one of {np.sum(side == 0):,} nodes to one of the other "
                    f"{np.sum(side == 1):,}, so the network has two sides, and pairs are drawn "
                    "across them. dataset.bipartite=false draws them from all nodes."
                )
        if own and not _keeps_lone_ends(dataset.listed_pairs, graphs):
            encoding = encoding.updated(lone_ends=False)
            if count := int(np.sum(graphs.degree == 1)):
                remarks.append(
                    f"{counted(count, 'node')} with just one edge. A pair with an end that has "
                    "no other edge is neither trained on nor scored, unless split.lone_ends=true."
                )
        names = dataset.node_names, dataset.graph_names
        network = cls.of(dataset.name, graphs, *names, side, dataset.listed_pairs)
        return replace(network, remarks=tuple(remarks), encoding=encoding)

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
        """Build a network from graphs. The arguments are as the fields of `Dataset`.

        Without `names`, each node is named by its index, counted from 0 across all the graphs.
        """
        examples = _with_edges(listed, edges_of(graphs))
        free = len(NonEdges(graphs, side, examples.ends[~examples.linked]))
        if examples.split:
            drawn, split = _split_with_negatives(name, examples.split, examples.linked, free)
        else:
            drawn, split = min(len(examples.ends), free) if examples.linked.all() else 0, None
        y = np.append(examples.linked, np.zeros(drawn))[:, None]
        edges, others = int(y.sum()), int((1 - y).sum())
        if min(edges, others) < FEWEST_OF_A_CLASS:
            raise UserError(
                f"{name} has {edges} edges and {others if drawn == 0 else free} pairs without one. "
                f"Training, validation and testing need at least {FEWEST_OF_A_CLASS} of each."
                f"{'' if side is None else ' Only pairs that join its two sides count.'}"
            )
        return cls(
            name,
            graphs,
            y,
            (LINK,),
            "rocauc",
            given_split=split,
            encoding=LinkEncoding(),
            level="link",
            node_names=None if names is None else np.array(names, object),
            graph_names=None if graph_names is None else np.array(graph_names, object),
            side=side,
            listed_pairs=listed,
            fixed_pairs=first_side_first(examples.ends, side),
        )

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the data, which also covers whether pairs with a lone end are left out."""
        if self.encoding.lone_ends:
            return super().fingerprint
        return hashlib.sha256(f"{super().fingerprint} without lone ends".encode()).hexdigest()[:32]

    @cached_property
    def names(self) -> list[str]:
        given = self.node_names
        return list(map(str, range(self.graphs.node_ptr[-1]) if given is None else given))

    @cached_property
    def owners(self) -> list[str]:
        """The name of each node's graph, or empty strings if the graphs have no names."""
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
        """The pairs that are neither edges nor listed by the user as non-edges."""
        return NonEdges(self.graphs, self.side, self.listed_non_edges)

    def splits(self, settings: SplitSettings) -> list[Split]:
        """Return the split of every fold. A split given by the user makes a single fold."""
        count = 1 if self._given_split_for(settings) else settings.folds or DEFAULT_FOLDS
        return [self.split(settings, fold) for fold in range(count)]

    def split(self, settings: SplitSettings, fold: int) -> Split:
        """Return a fold's split. Pairs left out for having a lone end are in none of its parts."""
        random = np.random.RandomState([settings.seed, fold, 0])
        wanted = settings.lone_ends
        if self.encoding.lone_ends if wanted is None else wanted:
            return self._stratified_split(settings, random)
        pairs, linked = self.pairs(settings, fold), self.y[:, 0] == 1
        balance = None if len(self.listed_non_edges) else random
        for _ in range(MOST_DRAWS):
            whole = self._stratified_split(settings, random)
            if kept := lone_ends.remove(whole, self.graphs, pairs, linked, balance):
                return kept
        count = np.sum(self.graphs.degree[self.edges].min(axis=1) > 1)
        raise UserError(
            f"{self.name} is too sparse to score links on. Only {count:,} of its "
            f"{len(self.edges):,} edges join nodes that both have another edge, which leaves too "
            "few to train, validate and test on. Set split.lone_ends=true to use all pairs, but "
            "the score will be too optimistic unless the data also list every isolated node."
        )

    def observed(self, settings: SplitSettings, fold: int) -> Graphs:
        """Return the network without the edges in a fold's test part.

        If the user gave the split, all its test edges are removed, even those that are not scored.
        """
        split = self._given_split_for(settings) or self.split(settings, fold)
        return without(self.graphs, self.pairs(settings, fold)[split.test])

    def _stratified_split(self, settings: SplitSettings, random: np.random.RandomState) -> Split:
        """Split each class at random, keeping whichever parts the user has given."""
        own = self._given_split_for(settings)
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
        """Return the two nodes of each example in this fold, as `[examples, 2]`."""
        random = np.random.RandomState([settings.seed, fold, 1])
        drawn = self.unknown_pairs.draw(len(self.y) - len(self.fixed_pairs), random)
        if self.given_split:  # each part takes a contiguous range, so the order must be random
            drawn = random.permutation(drawn)
        return np.concatenate([self.fixed_pairs, drawn])

    def _given_split_for(self, settings: SplitSettings) -> Split | None:
        """Return the split that came with the data, or None if the settings ask for random ones."""
        if settings.kind not in ("auto", "given", "random"):
            raise UserError(
                f"split.kind={settings.kind} does not apply to links, which are split at random "
                "or as you give them. Use split.kind=random or split.kind=given."
            )
        if settings.kind == "given" and self.given_split is None:
            raise UserError(
                f"The links of {self.name} have no split of their own. Leave out split.kind, or "
                "give a split: for an edge list, name its column with dataset.split_column; with "
                "dataset=pyg, let the _target_ return the three parts of RandomLinkSplit."
            )
        by_default = settings.kind == "auto" and settings.folds is None
        return self.given_split if settings.kind == "given" or by_default else None


def _keeps_lone_ends(listed: ListedPairs | None, graphs: Graphs) -> bool:
    """Return whether the listed pairs should all be used, including those with a lone end.

    They should if the user lists non-edges together with a split, which fixes the whole protocol.
    They should also if the listed non-edges include isolated nodes, because an isolated end is then
    no sign of a link.
    """
    if listed is None or listed.linked.all():
        return False
    return listed.split is not None or not graphs.degree[listed.ends].all()


def _with_edges(listed: ListedPairs | None, edges: np.ndarray) -> ListedPairs:
    """Return the listed pairs. If they have no edge to train on, add the network's other edges."""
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


def _split_with_negatives(
    name: str, split: Split, linked: np.ndarray, free: int
) -> tuple[int, Split]:
    """Add negatives to each part that lists only edges: one per edge, and at most `free` in all.

    Return the number of negatives to sample, and the split that includes their indices.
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
    """Return `count * fraction` rounded down, but at least 1 and at most `count - spare`."""
    return int(np.clip(count * fraction + 1e-9, 1, count - spare))  # 0.29 × 100 = 28.999…
