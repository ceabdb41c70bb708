import json

import numpy as np
import pandas as pd
import pytest
import torch
from rdkit import Chem

import ngnn
from ngnn.config.model_builder import ModelBuilder
from ngnn.data.chem.molecules import from_smiles
from ngnn.errors import UserError
from ngnn.launch.checks import compose
from ngnn.prediction.attribution import integrated_gradients
from ngnn.runtime.runtime import Runtime
from tests.training import toy

NEW = ["CC(O)COCC(N)C(O)C", "oops", "C(O)(C(N)CCOCC)C", "CC(N)COCC"]
HYDROXYLS = {(1, 2), (1, 9), (3, 1)}


def chains(count):
    """With other branches and other oxygens, so that neither gives the hydroxyls away."""
    random, links = np.random.default_rng(0), ["C", "C(O)", "C(N)", "C(C)", "C(F)", "OC"]
    return [f"C{''.join(random.choice(links, random.integers(1, 8)))}C" for _ in range(count)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hydroxyls")
    table = pd.DataFrame({"smiles": chains(100)})
    table["count"] = 0.5 + table["smiles"].str.count(r"\(O\)")
    table["amine"] = table["smiles"].str.contains("N").astype(int)
    table.to_csv(folder / "own.csv")
    changes = "dataset.targets=[count,amine]", "train.epochs=20", "gnn.width=16", "split.only=0"
    sums = "aggregation.graph_pool=sum", "split.folds=5"
    toy.train(folder / "own.csv", folder / "run", *changes, *sums)
    return folder / "run"


def test_the_atoms_that_cause_a_target_get_the_largest_shares(run):
    atoms = ngnn.load(run).explain(NEW)
    assert "".join(atoms["element"][atoms["row"] == 1]) == "CCOCOCCNCOC"
    largest = atoms.nlargest(len(HYDROXYLS), "count_share")
    assert set(zip(largest["row"], largest["atom"], strict=True)) == HYDROXYLS
    assert set(atoms.loc[atoms.groupby("row")["amine_share"].idxmax(), "element"]) == {"N"}


def test_the_task_writes_shares_that_add_up_to_its_predictions(run, tmp_path):
    (source := tmp_path / "new.csv").write_text("\n".join(["smiles", *NEW, "CCO |$<b>;;$|"]))
    command = "task=predict", f"checkpoint={run}", f"dataset.path={source}"
    toy.run(*command, f"output_dir={tmp_path}", "predict.explain=true")
    atoms = pd.read_csv(tmp_path / "explanations.csv").groupby("row")
    rows = pd.read_csv(tmp_path / "predictions.csv").dropna(subset="count")
    log_odds = np.log(rows["amine_p_1"] / rows["amine_p_0"])
    for name, expected in [("count", rows["count"]), ("amine", log_odds)]:
        total = atoms[f"{name}_share"].sum() + atoms[f"{name}_base"].first()
        np.testing.assert_allclose(total, expected, atol=1e-5)
    page = (tmp_path / "explanations.html").read_text()
    assert page.count("<svg") == 2 * 4 and "|$&lt;b&gt;;;$|" in page
    toy.run(*command, f"output_dir={tmp_path}")
    assert not list(tmp_path.glob("explanations.*"))


@pytest.mark.parametrize("smiles", ["CC(O)COCCN", "Cl.CC(O)COCCN", "CC(O)C(=O)O[Na]"])
def test_atoms_keep_the_numbers_that_the_input_gave_them(run, smiles, tmp_path):
    model, plain = ngnn.load(run), Chem.MolFromSmiles(smiles)
    whole = Chem.AddHs(plain)
    order = np.random.default_rng(1).permutation(whole.GetNumAtoms()).tolist()
    shuffled = Chem.RenumberAtoms(whole, order)
    (path := tmp_path / "new.sdf").write_text(Chem.MolToMolBlock(shuffled))
    expected = model.explain([smiles]).set_index("atom")
    assert [plain.GetAtomWithIdx(i).GetSymbol() for i in expected.index] == [*expected["element"]]
    for source in (path, [shuffled]):
        atoms = model.explain(source)
        assert atoms["atom"].is_monotonic_increasing
        same = expected.loc[[order[number] for number in atoms["atom"]]]
        assert atoms["element"].tolist() == same["element"].tolist()
        np.testing.assert_allclose(atoms["count_share"], same["count_share"], atol=1e-6)


def test_an_element_that_training_lacked_is_predicted_and_marked(run):
    rows = ngnn.load(run).predict(["CC(I)CO", "CC(F)CO"])
    assert np.isfinite(rows["count"]).all() and not rows["problem"].any()
    assert rows["unseen"].tolist() == ["element I", ""]


def test_runs_that_see_different_atoms_are_not_explained_together(run, tmp_path):
    changes = "dataset.targets=[count,amine]", "dataset.parent=false", "split.only=0"
    toy.train(run.parent / "own.csv", tmp_path, *changes, "train.epochs=1")
    both = ngnn.load([run, tmp_path])
    assert len(both.explain(["CCCN"])) == 4
    with pytest.raises(UserError, match="Explain each run by itself"):
        both.explain(["CCCN.O"])


def test_what_a_descriptor_causes_is_not_put_on_the_atoms(tmp_path):
    table = pd.DataFrame({"smiles": chains(60), "dose": np.arange(60) % 7 + 0.5})
    table.assign(y=2 * table["dose"] + 0.5).to_csv(tmp_path / "own.csv")
    changes = "dataset.targets=[y]", "dataset.descriptors=[dose]", "train.epochs=15", "split.only=0"
    toy.train(tmp_path / "own.csv", tmp_path / "run", *changes, "split.folds=10")
    model, new = ngnn.load(tmp_path / "run"), pd.DataFrame({"smiles": NEW[0], "dose": [1, 6]})
    atoms = model.explain(new).groupby("row")
    own, given = atoms["y_share"].sum(), atoms["y_descriptors"].first()
    np.testing.assert_allclose(own + given + atoms["y_base"].first(), model.predict(new)["y"])
    assert given.diff()[2] == pytest.approx(10, abs=3) and abs(own.diff()[2]) < 2


@pytest.mark.parametrize(
    "model",
    [
        "policy=none",
        "aggregation=dss policy=node_deleted",
        "aggregation=gnn_ak",
        "aggregation=i2 policy=ego_pair",
        "aggregation=sun",
    ],
)
def test_shares_add_up_to_what_the_features_add(model, monkeypatch):
    monkeypatch.setattr("ngnn.prediction.attribution.STEPS", 48)
    builder = ModelBuilder(
        compose([*model.split(), "dataset=chembl", "gnn.layers=2", "gnn.width=8"])
    )
    graphs, runtime = (
        from_smiles(["OCC(N)C=O", "C1CC1Cl"], cip=True).graphs,
        Runtime.start("cpu", "float64"),
    )
    torch.manual_seed(0)
    network = runtime.place(builder.model(graphs.summary, 1)).eval()
    batcher = builder.batcher(graphs, graphs.summary, network, runtime.placement, None)
    bag = batcher.batch(np.arange(2), training=False, share=False)
    shares, whole = (
        integrated_gradients(network, bag, np.ones((1, 2, 1))).nodes,
        network(bag).prediction,
    )
    network.encoder.register_forward_hook(lambda module, arguments, x: 0 * x)
    added = (whole - network(bag).prediction).numpy(force=True)
    np.testing.assert_allclose(np.add.reduceat(shares, [0, 6]), added, atol=0.05 * abs(added).max())


def test_other_graphs_and_more_classes_are_explained_and_scored(tmp_path):
    source = toy.write_graphs(tmp_path / "own.g6", lambda i, graph: "abc"[i % 3])
    toy.train(source, tmp_path / "run", "split.only=0", "train.epochs=2")
    command = "task=predict", f"checkpoint={tmp_path / 'run'}", f"dataset.path={source}"
    toy.run(*command, f"output_dir={tmp_path}", "predict.explain=true", "dataset.targets=[label]")
    rows, nodes = (pd.read_csv(tmp_path / f"{n}.csv") for n in ("predictions", "explanations"))
    logits, nodes = np.log(rows.filter(like="label_p_")), nodes.groupby("row")
    total = nodes["label_share"].sum() + nodes["label_base"].first()
    np.testing.assert_allclose(total, logits.max(axis=1) - logits.mean(axis=1), atol=1e-6)
    scores = json.loads((tmp_path / "scores.json").read_text())["label"]
    assert scores["accuracy"] == pytest.approx((rows["label"] == rows["input_label"]).mean())
