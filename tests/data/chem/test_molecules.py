"""A molecule is the same whatever its spelling, and differs from its stereoisomers."""

import networkx as nx
import numpy as np
import pytest
from rdkit import Chem

from ngnn.data import splits
from ngnn.data.chem.molecules import CIP_LABELS, from_smiles, scaffolds
from ngnn.settings.data import SplitSettings

ISOMERS = [
    *("C[C@H](N)C(=O)O", "C[C@@H](N)C(=O)O", "CC(N)C(=O)O"),
    *("C[C@H]1CC[C@@H](C)CC1", "C[C@H]1CC[C@H](C)CC1"),  # cis and trans, with no R or S
    *("OC[C@H](O)[C@H](O)[C@H](O)CO", "OC[C@H](O)[C@@H](O)[C@H](O)CO"),  # pseudo-asymmetric
    *("C[S@](=O)c1ccccc1", "C[S@@](=O)c1ccccc1"),
    *("Cl/C=C(/F)Br", "Cl/C=C(\\F)Br"),
]


def spellings(smiles, count=6):
    return Chem.MolToRandomSmilesVect(Chem.MolFromSmiles(smiles), count, randomSeed=1)


def colours(graphs):
    """A hash of each graph that does not depend on the order of its nodes."""
    for number in range(len(graphs)):
        one, graph = graphs.take([number]), nx.Graph()
        graph.add_nodes_from((v, {"c": str(codes)}) for v, codes in enumerate(one.nodes.codes))
        for ends, codes in zip(one.edge_index.T.tolist(), one.edges.codes, strict=True):
            graph.add_edge(*ends, c=str(codes))
        yield nx.weisfeiler_lehman_graph_hash(graph, "c", "c")


def test_features_tell_isomers_apart_but_not_spellings():
    found = [set(colours(from_smiles(spellings(each), cip=True).graphs)) for each in ISOMERS]
    assert all(len(each) == 1 for each in found)
    assert len(set.union(*found)) == len(ISOMERS)


def test_l_alanine_is_s_and_fumaric_acid_is_e():
    graphs = from_smiles(["N[C@@H](C)C(=O)O", "OC(=O)/C=C/C(=O)O"], cip=True).graphs
    for of, features, expected in [
        ("node", graphs.nodes, ["S"]),
        ("edge", graphs.edges, ["E"] * 2),
    ]:
        assert [CIP_LABELS[of][code] for code in features.codes[:, 1] if code] == expected


@pytest.mark.parametrize(
    "same",
    [
        *map(spellings, ISOMERS),
        ["Oc1ccccc1", "C1=CC=C(O[H])C=C1", "[OH:7]c1ccccc1"],
        ["CC(C)=N", "[H]/N=C(C)C"],
    ],
)
def test_in_canonical_order_even_ogbs_features_are_the_same(same):
    graphs = from_smiles(same, cip=False, reorder=True).graphs
    assert len({graphs.take([number]).fingerprint for number in range(len(same))}) == 1


@pytest.fixture
def repeated(load, tmp_path):
    """60 molecules, each spelled six ways. Molecule `i` is in the rows `i`, `i + 60` and so on."""

    def repeated(label, **settings):
        rings = [f"C1{'C' * size}1[C@H](F){'C' * n}O" for size in range(2, 14) for n in range(5)]
        cells = np.array([spellings(ring) for ring in rings]).T.ravel()
        lines = [f"{s},{label(i)},{'test' if i < 20 else 'train'}" for i, s in enumerate(cells)]
        (path := tmp_path / "mine.csv").write_text("\n".join(["smiles,y,set", *lines]))
        return load("smiles", path=path, targets="y", **settings)

    return repeated


def test_no_split_of_ours_parts_the_rows_of_a_molecule(repeated):
    dataset = repeated(lambda row: "" if row < 60 else row % 2)
    for kind in ("auto", "random", "stratified", "scaffold", "ordered"):
        for count in (1, 2, 5):
            for split in splits.every_fold(dataset, SplitSettings(kind=kind, folds=count)):
                assert sum(len(set(part % 60)) for part in vars(split).values()) == 60
                assert sum(map(len, vars(split).values())) == 360
    for split in splits.every_fold(dataset, SplitSettings()):
        assert np.nanmean(dataset.y[split.test]) == 0.5


def test_repeats_and_their_overlap_in_the_users_split_are_counted(repeated, caplog):
    caplog.set_level("INFO")
    dataset = repeated(lambda row: {0: 9.5, 1: 9.5, 2: ""}.get(row, 0.5), split_column="set")
    assert dataset.repeats == {
        **{"molecules": 60, "rows": 360, "disagreeing": 2},
        **{"in_train_and_valid": 0, "in_train_and_test": 20, "in_valid_and_test": 0},
    }
    assert "60 molecules listed more than once, in 360 rows; the labels of 2" in caplog.text
    assert "20 in train and test" in caplog.text
    (split,) = splits.every_fold(dataset, SplitSettings())
    assert len(set(split.valid % 60)) == 6 and not set(split.valid % 60) & set(split.train % 60)


@pytest.mark.parametrize("reorder", [False, True])
@pytest.mark.parametrize(
    ("drawn", "meant"),
    [
        ("CC[C@H](O)F |&1:2|", "CCC(O)F"),
        ("CC[C@@H](O)F |o1:2|", "CCC(O)F"),
        ("CC[C@H](O)F |a:2|", "CC[C@H](O)F"),
        ("C[C@H](N)C[C@H](O)F |a:1,&1:4|", "C[C@H](N)CC(O)F"),
        ("C[C@H](N)[C@H](O)F |&1:1,3|", "CC(N)C(O)F"),
        ("C[C@H]1CC[C@H](N)CC1 |&1:1,4|", "C[C@H]1CC[C@H](N)CC1"),  # its own mirror image
        ("C[C@H](O)[C@H](F)[C@H](O)C |&1:1,&2:5|", "CC(O)C(F)C(O)C"),
        ("Cc1cccc(Br)c1-c1c(N)cccc1F |wU:7.7|", "Cc1cccc(Br)c1-c1c(N)cccc1F"),
    ],
)
def test_only_the_stereochemistry_that_is_certain_reaches_the_features(drawn, meant, reorder):
    parsed = from_smiles([drawn, meant], cip=True, reorder=reorder)
    assert not parsed.problems and parsed.canonical[0] == parsed.canonical[1]
    assert len(set(colours(parsed.graphs))) == 1


def test_stereoisomers_and_isotopes_share_a_scaffold():
    decalins = ["C1CC[C@H]2CCCC[C@H]2C1", "OC1CC[C@H]2CCCC[C@@H]2C1", "[2H]C1CCC2CC[13CH2]CC2C1"]
    stilbenes = ["c1ccccc1/C=C/c1ccccc1", "c1ccccc1/C=C\\c1ccccc1"]
    assert scaffolds([*decalins, *stilbenes, "[H][H]"]).tolist() == [0, 0, 0, 3, 3, 5]
