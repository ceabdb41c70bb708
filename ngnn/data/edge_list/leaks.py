"""Which columns of a table of nodes are no features unless the user names them, and why."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ngnn.data.dataset import Target
from ngnn.data.edge_list.attributes import Attribute
from ngnn.data.tabular.text import plain

BY_HEADER = {
    re.compile(r"(.* )?(id|index|row|name)|unnamed: \d+"): "an identifier",
    re.compile(r"split|fold|(.* )?mask|(is )?(train|val|valid|test)"): "a split",
}
LABEL_HEADER = re.compile(r"(.* )?(labels?|class|target)( .*|\d+)?")
NETWORK_MEASURE = re.compile(
    r"degree|centrality|page ?rank|betwee?nn?ess|closen?ness|clustering|triangles|eccentricity"
    r"|modularity|community|component|louvain|leiden|coreness|k ?core|node2vec|deepwalk|^emb"
)
FROM_ALL_EDGES = "it may have been computed with the held-out edges in place"
LIKE_DEGREE = 0.9
"""A column follows the degree if their rank correlation is above this."""
FEWEST_ROWS = 10
"""Fewer rows than this may agree with a target by chance."""


@dataclass(frozen=True, eq=False)
class LeakDetector:
    """What a feature must not give away. The arrays have an entry for each row of the table."""

    targets: Sequence[Target]
    y: np.ndarray
    graph: np.ndarray | None = None
    """Each node's graph, if the labels belong to graphs."""
    degree: np.ndarray | None = None
    """Each node's degree, if links are predicted."""
    drawn: bool = False
    """The table is from a network file, in which programs such as Gephi keep their layouts."""

    def by_header(self, name: str) -> str | None:
        of_layout = self.drawn and name in ("x", "y", "z", "size", "r", "g", "b")
        if self.degree is not None and (of_layout or NETWORK_MEASURE.search(plain(name))):
            return FROM_ALL_EDGES
        if self.graph is None and LABEL_HEADER.fullmatch(plain(name)):  # else it is a node's type
            return "another label"
        return next((why for rule, why in BY_HEADER.items() if rule.fullmatch(plain(name))), None)

    def by_content(self, attribute: Attribute) -> str | None:
        values, gaps = attribute.values, attribute.gaps
        filled, categories = values[~gaps], attribute.categories
        if not len(filled) or not (np.ptp(filled) or (categories and gaps.any())):
            return "it does not vary"
        if categories and {"train", "test"} <= set(categories):
            return "a split"
        if len(filled) < FEWEST_ROWS:
            return None
        if categories and 2 * len(categories) > len(filled):
            return "an identifier"
        # Row numbers keep rising after a table is filtered, and tell the class if it is sorted.
        steps = np.diff(values[np.argsort(attribute.column.lines)])
        rising = self.degree is None and (steps >= 1).all() and not (values % 1).any()
        if not categories and (rising or (np.diff(np.sort(values)) == 1).all()):
            return "it numbers the rows"
        if self.graph is not None and _follows(filled, self.graph[~gaps]):
            return "it describes whole graphs, like a label"
        if self.degree is not None and not categories:
            alike = _rank_correlation(filled, self.degree[~gaps]) > LIKE_DEGREE
            return f"it follows the degree, so {FROM_ALL_EDGES}" if alike else None
        for target, y in zip(self.targets, self.y.T, strict=True):
            unlabelled = np.isnan(y)
            if not gaps[unlabelled].all():
                continue  # it is known where predictions are wanted
            if unlabelled.any() and (unlabelled.sum() >= FEWEST_ROWS or (gaps == unlabelled).all()):
                return f"it is empty wherever {target.name!r} is"
            if _restates(attribute, y[~gaps], bool(target.classes)):
                return f"it restates {target.name!r}"
        return None


def _restates(attribute: Attribute, y: np.ndarray, classes: bool) -> bool:
    values = attribute.values[~attribute.gaps]
    if classes or attribute.categories:
        return _follows(values, y) and _follows(y, values)
    return _rank_correlation(values, y) > 1 - 1e-9


def _follows(values: np.ndarray, group: np.ndarray) -> bool:
    """Whether the values are equal within each group, of which there are far fewer."""
    _, first, same = np.unique(group, return_index=True, return_inverse=True)
    return 2 * len(first) <= len(group) and bool((values == values[first][same]).all())


def _rank_correlation(these: np.ndarray, those: np.ndarray) -> float:
    """Returns the absolute value of Spearman's correlation."""
    if not (np.ptp(these) and np.ptp(those)):
        return 0.0
    ranks = [
        sum(np.searchsorted(np.sort(each), each, side) for side in ("left", "right"))
        for each in (these, those)
    ]
    return abs(np.corrcoef(np.array(ranks))[0, 1])
