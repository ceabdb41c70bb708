"""Detects columns of a node table that should not be features by default.

Such a column is useless, as an identifier is, or may leak the labels or the held-out edges.
"""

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
"""A column counts as a proxy for the degree if their rank correlation is above this."""
FEWEST_ROWS = 10
"""Columns with fewer filled rows are not tested statistically, since they may match by chance."""


@dataclass(frozen=True, eq=False)
class LeakDetector:
    """Tests columns against what a model must not see. Its arrays follow the node table's rows."""

    targets: Sequence[Target]
    y: np.ndarray
    graph: np.ndarray | None = None
    """Each node's graph, if the labels belong to graphs."""
    degree: np.ndarray | None = None
    """Each node's degree, if links are predicted."""
    may_have_layout: bool = False
    """True if the table is from a network file, where tools such as Gephi store their layouts."""

    def by_header(self, name: str) -> str | None:
        """Return why a column with this header should not be a feature, or None."""
        of_layout = self.may_have_layout and name in ("x", "y", "z", "size", "r", "g", "b")
        if self.degree is not None and (of_layout or NETWORK_MEASURE.search(plain(name))):
            return FROM_ALL_EDGES
        if self.graph is None and LABEL_HEADER.fullmatch(plain(name)):  # else a node's type
            return "another label"
        return next((why for rule, why in BY_HEADER.items() if rule.fullmatch(plain(name))), None)

    def by_content(self, attribute: Attribute) -> str | None:
        """Return why a column with these values should not be a feature, or None."""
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
        # Row numbers may have gaps after filtering. They leak the class if rows are sorted by it.
        steps = np.diff(values[np.argsort(attribute.column.lines)])
        rising = self.degree is None and (steps >= 1).all() and not (values % 1).any()
        if not categories and (rising or (np.diff(np.sort(values)) == 1).all()):
            return "it numbers the rows"
        if self.graph is not None and _is_constant_within(filled, self.graph[~gaps]):
            return "it describes whole graphs, like a label"
        if self.degree is not None and not categories:
            alike = _rank_correlation(filled, self.degree[~gaps]) > LIKE_DEGREE
            return f"it follows the degree, so {FROM_ALL_EDGES}" if alike else None
        for target, y in zip(self.targets, self.y.T, strict=True):
            unlabelled = np.isnan(y)
            if not gaps[unlabelled].all():
                continue  # unlabelled nodes have a value too, so it is not derived from the label
            if unlabelled.any() and (unlabelled.sum() >= FEWEST_ROWS or (gaps == unlabelled).all()):
                return f"it is empty wherever {target.name!r} is"
            if _restates(attribute, y[~gaps], bool(target.classes)):
                return f"it restates {target.name!r}"
        return None


def _restates(attribute: Attribute, y: np.ndarray, classes: bool) -> bool:
    """Return whether the column is the target under other class names, or a monotone map of it."""
    values = attribute.values[~attribute.gaps]
    if classes or attribute.categories:
        return _is_constant_within(values, y) and _is_constant_within(y, values)
    return _rank_correlation(values, y) > 1 - 1e-9


def _is_constant_within(values: np.ndarray, group: np.ndarray) -> bool:
    """Return whether `values` is constant within each group, unless most groups are tiny."""
    _, first, same = np.unique(group, return_index=True, return_inverse=True)
    return 2 * len(first) <= len(group) and bool((values == values[first][same]).all())


def _rank_correlation(these: np.ndarray, those: np.ndarray) -> float:
    """Return the absolute value of Spearman's correlation."""
    if not (np.ptp(these) and np.ptp(those)):
        return 0.0
    ranks = [
        sum(np.searchsorted(np.sort(each), each, side) for side in ("left", "right"))
        for each in (these, those)
    ]
    return abs(np.corrcoef(np.array(ranks))[0, 1])
