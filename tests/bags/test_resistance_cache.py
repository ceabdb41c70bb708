import copy

import numpy as np
import pytest

from ngnn.bags import Ego, NodeMarked, Reads, extraction, store
from ngnn.bags.ego_pair import EgoPair
from ngnn.bags.extraction import Extraction
from ngnn.bags.store import BagStore
from tests.helpers import assorted, flat

GRAPHS = flat(assorted())
LABELS = frozenset({"hop", "resistance"})
EVERY = np.arange(len(GRAPHS))


@pytest.fixture
def solved(monkeypatch):
    calls, solve = [], extraction.resistances
    monkeypatch.setattr(extraction, "resistances", lambda *a: calls.append(1) or solve(*a))
    return calls


def labels(bags, ids, *sample):
    found = bags.unshared(bags.choose(np.array(ids), *sample)).copies.labels
    return {name: columns.tolist() for name, columns in found.items()}


@pytest.mark.parametrize(
    "taken",
    [
        Extraction(Ego(2), labels=LABELS),
        Extraction(Ego(3, 2), labels=LABELS),
        Extraction(Ego(1), aligned=True, labels=LABELS),
        Extraction(EgoPair(2), labels=LABELS),
        Extraction(NodeMarked(), order=2, labels=LABELS),
    ],
    ids=["ego", "capped", "aligned", "ego_pair", "second_order"],
)
@pytest.mark.parametrize("room", [0, 1500, np.inf])
def test_a_batch_does_not_depend_on_those_before_it(taken, room):
    bags, random = BagStore(GRAPHS, taken, Reads(), 2, budget=20 * room), np.random.default_rng(0)
    for seed in range(25):
        batch = random.choice(EVERY, 3), random.choice([0.5, 1]), seed
        assert labels(bags, *batch) == labels(BagStore(GRAPHS, taken, Reads(), 2), *batch)


def test_resistances_are_solved_in_two_passes_and_then_no_more(solved):
    bags = BagStore(GRAPHS, Extraction(Ego(2), labels=LABELS), Reads(), 2)
    first = bags.shared(bags.choose(EVERY)).classes
    bags.shared(bags.choose(EVERY))
    assert len(solved) == 2
    later = copy.deepcopy(bags).shared(bags.choose(EVERY)).classes
    labels(bags, [5, 2])
    assert len(solved) == 2
    np.testing.assert_equal(later.to_arrays(), first.to_arrays())


def test_resistances_past_their_part_of_the_budget_are_solved_again(solved):
    bags = BagStore(GRAPHS, Extraction(Ego(2), labels=LABELS), Reads(), 2)
    needed = 8 * len(labels(bags, EVERY)["resistance"]) / store.FOR_RESISTANCES
    for budget, passes in ((0.99 * needed, 4), (1.01 * needed, 2)):
        solved.clear()
        bags = BagStore(GRAPHS, bags.extraction, Reads(), 2, budget=budget)
        for _ in range(4):
            labels(bags, EVERY)
        assert len(solved) == passes
