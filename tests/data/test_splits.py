from dataclasses import replace

import numpy as np
import pytest
from sklearn.model_selection import StratifiedKFold

from ngnn.data import Dataset, Graphs, Split, Target, splits
from ngnn.errors import UserError
from ngnn.settings.data import SplitSettings


def labelled(y, classes=("a", "b", "c"), **fields):
    graphs = Graphs.from_edges(np.ones(len(y), int), np.zeros((2, 0), int))
    y = np.array(y, float)[:, None]
    return Dataset("toy", graphs, y, (Target("label", classes),), "accuracy", **fields)


def folds(dataset, **settings):
    return splits.folds(dataset, SplitSettings(**settings))


def test_default_folds_are_those_of_the_nested_gnn_code():
    y = np.random.default_rng(0).integers(3, size=100)
    tests = [test for _, test in StratifiedKFold(10, shuffle=True, random_state=12345).split(y, y)]
    found = folds(labelled(y))
    assert list(found) == list(range(10))
    for fold, split in found.items():
        assert split.test.tolist() == tests[fold].tolist()
        assert split.valid.tolist() == tests[fold - 1].tolist()


def test_pairs_get_the_unshuffled_splits_of_exp():
    found = folds(labelled([1, 0] * 600, groups=np.arange(1200) // 2))
    for fold in range(10):
        test = list(range(120 * fold, 120 * fold + 120))
        rest = [graph for graph in range(1200) if graph not in test]
        assert found[fold].test.tolist() == test
        assert found[fold].valid.tolist() == rest[108 * fold : 108 * fold + 108]


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("kind", ["stratified", "random", "ordered", "scaffold"])
def test_parts_cover_everything_once_and_keep_groups_together(kind, count):
    groups = np.arange(60) % 30
    rings = np.array([f"C1{'C' * (ring + 2)}1{'O' * (i // 30)}" for i, ring in enumerate(groups)])
    together = {"smiles": rings} if kind == "scaffold" else {"groups": groups}
    found = folds(labelled(groups % 2, **together), kind=kind, folds=count)
    assert len(found) == count
    for split in found.values():
        parts = list(vars(split).values())
        assert sorted(np.concatenate(parts)) == list(range(60))
        assert sum(len(set(groups[part])) for part in parts) == 30
    if count > 1:
        assert sorted(np.concatenate([split.test for split in found.values()])) == list(range(60))


def test_a_single_stratified_split_keeps_the_class_shares():
    dataset = labelled([0] * 80 + [1] * 20)
    (split,) = folds(dataset, folds=1, test_fraction=0.25).values()
    counts = [np.bincount(dataset.y[part, 0].astype(int)).tolist() for part in vars(split).values()]
    assert counts == [[52, 13], [8, 2], [20, 5]]


def test_held_out_validation_trains_on_nine_folds():
    split = folds(labelled([0, 1] * 50), validation="held_out")[3]
    assert split.valid.tolist() == split.test.tolist() and len(split.train) == 90


def test_only_chooses_folds_and_the_seed_moves_them():
    dataset = labelled(np.arange(50), classes=())
    chosen = folds(dataset, only=[7, 2])
    assert list(chosen) == [2, 7]
    assert chosen[7].test.tolist() == folds(dataset)[7].test.tolist()
    assert chosen[7].test.tolist() != folds(dataset, seed=0)[7].test.tolist()


def test_a_given_split_yields_to_folds_and_gains_a_validation_set():
    given = Split(np.arange(40), np.arange(0), np.arange(40, 50))
    dataset = labelled([0, 1] * 25, given_split=given)
    (split,) = folds(dataset).values()
    assert sorted([*split.train, *split.valid]) == list(range(40)) and len(split.valid) == 4
    assert len(folds(dataset, folds=5)) == 5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "Class 'b' of 'label' has 3 distinct graphs in toy, too few for 10"),
        ({"folds": 30, "kind": "random"}, "has 23 graphs"),
        ({"folds": 3, "only": 3}, "has the folds 0 to 2"),
        ({"folds": 1, "test_fraction": 0.001}, "no test graphs"),
        ({"kind": "given"}, "no split of its own"),
        ({"kind": "scaffold"}, "needs dataset=smiles"),
    ],
)
def test_impossible_splits_are_explained(settings, message):
    with pytest.raises(UserError, match=message):
        folds(labelled([0] * 20 + [1] * 3), **settings)


def test_unlabelled_graphs_cannot_be_trained_on():
    with pytest.raises(UserError, match="no labels"):
        folds(replace(labelled([0] * 20), y=np.zeros((20, 0)), targets=()))


def test_scaffold_folds_break_ties_by_the_order_of_the_table():
    """There are enough equal groups for an unstable sort to reorder them."""
    rings = np.array([f"C1{'C' * size}1" for size in [*range(2, 62), 61, 61, 60]])
    found = folds(labelled(np.arange(63) % 2, smiles=rings), kind="scaffold", folds=3)
    # The scaffolds of three and of two molecules go first, and the others fill up in turn.
    expected = [
        [*range(4, 58, 3), 59, 60, 61],
        [*range(2, 58, 3), 58, 62],
        [0, 1, *range(3, 58, 3)],
    ]
    assert [split.test.tolist() for split in found.values()] == expected


@pytest.mark.parametrize("count", [1, 5])
def test_stereoisomers_share_a_scaffold(count):
    cores = [
        "C1CC[C@H]2CCCC[C@@H]2{}1 C1CC[C@@H]2CCCC[C@@H]2{}1 C1CCC2CCCCC2{}1 C1CCC2CC[13CH2]CC2{}1",
        r"c1ccccc1/C=C/C1CC{0}1 c1ccccc1/C=C\C1CC{0}1 c1ccccc1C=CC1CC{0}1 [2H]c1ccccc1C=CC1CC{0}1",
        "C[C@H]1CCO{0}1 C[C@@H]1CCO{0}1 CC1CCO{0}1 C1CCO{0}1",
        r"[H]/N=C1/CCO{0}1 [H]/N=C1\CCO{0}1 N=C1CCO{0}1 N=C1C(C)CO{0}1",
    ]
    smiles = [s.format("C" * n) for n in range(1, 6) for core in cores for s in core.split()]
    dataset = labelled(np.arange(80) % 2, smiles=np.array(smiles))
    for split in folds(dataset, kind="scaffold", folds=count).values():
        assert sum(len(set(part // 4)) for part in vars(split).values()) == 20


def test_a_message_about_nodes_leaves_the_names_of_the_data_alone():
    nodes = labelled([0] * 3 + [1] * 8, ("graphs", "plots"), level="node")
    one_graph = Graphs.from_edges(np.array([11]), np.zeros((2, 0), int))
    with pytest.raises(UserError, match=r"'graphs' .* 3 distinct labelled nodes in my_graphs,"):
        folds(replace(nodes, name="my_graphs", graphs=one_graph))
