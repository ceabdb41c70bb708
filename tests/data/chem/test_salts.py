import pytest
from rdkit import Chem

from ngnn.data import load_new
from ngnn.data.chem import salts

IBUPROFEN = "CC(C)Cc1ccc(cc1)[C@H](C)C(=O)O"
ANION = IBUPROFEN[:-1] + "[O-]"


@pytest.mark.parametrize(
    ("written", "parent"),
    [
        (f"[Na+].{ANION}", IBUPROFEN),
        (f"{ANION}.{ANION}.[Ca+2].O.O", IBUPROFEN),
        (f"{IBUPROFEN}.[Na]", IBUPROFEN),
        (f"{IBUPROFEN}[Na]", IBUPROFEN),
        ("CCCC(=O)O[Ca]OC(=O)CCC", "CCCC(=O)O"),
        ("[K]n1cccc1", "[nH]1cccc1"),
        ("CCCC[Li]", "CCCC[Li]"),
        ("CC(=O)O[Hg]c1ccccc1.O", "CC(=O)O[Hg]c1ccccc1"),
        ("CC[NH3+].[O-]C(=O)C(F)(F)F", "CCN"),
        ("CCN.Cc1ccc(cc1)S(=O)(=O)O", "CCN"),
        ("CCCN.OC(=O)/C=C\\C(=O)O", "CCCN"),
        ("CCCN.OC(=O)[C@H](O)[C@@H](O)C(=O)O", "CCCN"),
        ("C[N+](C)(C)C.[Br-]", "C[N+](C)(C)C"),
        ("C[c-]1cccc1.[K+]", "C[c-]1cccc1"),
        ("CC(=O)[O-].[Na+]", "CC(=O)O"),
        (f"{IBUPROFEN}.CCC[NH3+].[Cl-]", f"{IBUPROFEN}.CCCN"),
        *((same, same) for same in [ANION, "[Na+].[Cl-]", "CC(=O)[O-].CC(=O)[O-].[Cu+2]"]),
        *((same, same) for same in [f"{IBUPROFEN}.CCCN", "[Fe+2].c1cc[cH-]c1.c1cc[cH-]c1"]),
    ],
)
def test_the_parent(written, parent):
    [found] = salts.parents([written])
    assert Chem.CanonSmiles(found.smiles) == Chem.CanonSmiles(parent)
    assert bool(found.removed) == (written != parent)


@pytest.mark.parametrize("smiles", salts.FURTHER_COUNTER_IONS.values())
def test_each_further_counter_ion_is_removed(smiles):
    assert salts.parents([f"CCCN.{smiles}"])[0].smiles == "CCCN"


def test_a_salt_is_predicted_as_its_parent_unless_the_model_trained_on_salts(load, tmp_path):
    path = tmp_path / "mine.csv"
    path.write_text(f"smiles,y\n{IBUPROFEN},1.5\n{ANION}.[Na+],2.5\n")
    stripped, kept = (load("smiles", path=path, targets="y", parent=p) for p in (True, False))
    assert (stripped.same_molecule.tolist(), kept.same_molecule) == ([0, 0], None)
    new = load_new(path, stripped.encoding)
    assert new.graphs.take([0]).fingerprint == new.graphs.take([1]).fingerprint
    assert new.fragments == {1: "counter-ion or solvent removed: [Na+]"}
    older = kept.encoding.model_validate(kept.encoding.model_dump(exclude={"parent"}))
    for encoding in (kept.encoding, older):
        assert load_new(path, encoding).graphs.num_nodes.tolist() == [15, 16]
