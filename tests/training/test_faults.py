"""Damage a file of the cache or of a run, repeat the command, and expect the undamaged digits."""

import gzip
import random
import shutil
from contextlib import chdir
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch

from ngnn.errors import UserError
from ngnn.output_folder import LIST_FILE
from ngnn.runs import checkpoints, records
from ngnn.scoring import forest
from ngnn.training.trainer import Trainer
from tests.training import toy

MOLECULES = [f"{'C' * size}{end}" for size in range(1, 7) for end in ("O", "N", "F", "c1ccccc1")]
# So that every kind of cache entry and of file in a run's folder is there.
RECIPE = (
    *("dataset.targets=[y]", "split.folds=2", "train.epochs=2", "train.ensemble_every=1"),
    *("train.at_a_time=1", "gnn.dropout=0.2", "encoder.encodings=[{kind:rwse,size:2}]"),
    "dataset.transforms=[{_target_:torch_geometric.transforms.Constant}]",
    *("dataset.baseline=true", "cache_dir=cache"),
)
RUN, CACHE = Path("run"), Path("cache")


def cut(path, rng):
    content = path.read_bytes()
    path.write_bytes(content[: rng.randrange(len(content) - 1)])


def zero(path, rng):
    """From some point on, as after a crash. What is left of an array's header still parses."""
    content = path.read_bytes()
    start = rng.randrange(len(content.rstrip(b"\0")) - 1)
    path.write_bytes(content[:start].ljust(len(content), b"\0"))


def delete(path, rng):
    path.unlink()


DAMAGE = (cut, zero, delete)


def train(*changes):
    return toy.train(Path("molecules.csv"), RUN, *RECIPE, *changes)


def files(folder):
    bookkeeping = ".lock", LIST_FILE
    return sorted(p for p in folder.rglob("*") if p.is_file() and not p.name.endswith(bookkeeping))


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return value.tolist() if isinstance(value, torch.Tensor | np.ndarray) else value


def content(path):
    """But for timings."""
    if path.suffix == ".pt":
        return plain(checkpoints.load_finished(path))
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            return plain(dict(arrays))
    if path.suffix == ".html":
        return path.read_bytes().rstrip().endswith(b"</html>")
    if path.suffix == ".gz":
        return bool(gzip.decompress(path.read_bytes()))
    return toy.numbers(records.read(path)) if path.name == "result.json" else path.read_bytes()


def contents(folder):
    set_aside = ".damaged", ".unusable", ".changed"
    kept = (path for path in files(folder) if not path.suffix.startswith(set_aside))
    return {str(path): repr(content(path)) for path in kept}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    rows = [f"{smiles},{len(smiles) + 0.37 * i}" for i, smiles in enumerate(MOLECULES)]
    (folder / "molecules.csv").write_text("\n".join(["smiles,y", *rows]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forest, "TREES", 2)
        with chdir(folder):
            train()
            expected = contents(RUN)
        yield folder, expected


@pytest.fixture(autouse=True)
def undamaged(original, tmp_path, monkeypatch):
    """Works in a copy of the finished run and its cache."""
    monkeypatch.chdir(shutil.copytree(original[0], tmp_path / "copy"))
    return original[1]


@pytest.fixture(autouse=True)
def epochs_run(original, monkeypatch):
    seen, run_epoch = [], Trainer.run_epoch

    def spy(self, advance):
        seen.append((self.fold, self.epoch + 1))
        yield from run_epoch(self, advance)

    monkeypatch.setattr(Trainer, "run_epoch", spy)
    return seen


def while_training(monkeypatch, when, action):
    """Once, before this fold and epoch."""
    due, run_epoch = [when], Trainer.run_epoch

    def disturbed(self, advance):
        if due == [(self.fold, self.epoch + 1)]:
            due.clear()
            action()
        yield from run_epoch(self, advance)

    monkeypatch.setattr(Trainer, "run_epoch", disturbed)


def ctrl_c():
    raise KeyboardInterrupt


def check_run_file(path, damage, rng, undamaged, epochs_run):
    epochs_run.clear()
    damage(path, rng)
    train()
    assert contents(RUN) == undamaged, (path, damage.__name__)
    lost = [int(path.parent.name[-1])] if path.suffix == ".pt" else []
    assert epochs_run == [(fold, epoch) for fold in lost for epoch in (1, 2)], path


def check_cache_files(paths, damages, rng, undamaged):
    before = contents(CACHE)
    for path in paths:
        rng.choice(damages)(path, rng)
    shutil.rmtree(RUN)
    train()
    assert contents(RUN) == undamaged, paths
    assert contents(CACHE) == before, paths


def test_each_kind_of_file_in_a_run_is_repaired(undamaged, epochs_run):
    rng = random.Random(0)
    for name in sorted({path.name for path in files(RUN)}):
        path = rng.choice(sorted(RUN.rglob(name)))
        check_run_file(path, rng.choice(DAMAGE), rng, undamaged, epochs_run)


def test_each_entry_of_the_cache_is_rebuilt(undamaged):
    rng, entries = random.Random(0), sorted(CACHE.glob("*/*/"))
    assert {entry.parent.name for entry in entries} == {"classes", "datasets", "encodings"}
    check_cache_files([rng.choice(files(entry)) for entry in entries], DAMAGE, rng, undamaged)


@pytest.mark.slow
@pytest.mark.parametrize("damage", DAMAGE)
def test_every_file_with_every_damage(damage, undamaged, epochs_run):
    rng = random.Random(1)
    for path in files(RUN):
        check_run_file(path, damage, rng, undamaged, epochs_run)
    # An entry that only the building of others reads is needed once they are damaged too.
    by_entry = [files(entry) for entry in sorted(CACHE.glob("*/*/"))]
    for turn in range(max(map(len, by_entry))):
        check_cache_files([each[turn % len(each)] for each in by_entry], [damage], rng, undamaged)


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "experiment=link/seal dataset=graph6 dataset.path=net.g6 dataset.hops=1",
        "dataset=pyg dataset.level=node dataset._target_=tests.data.networks.network "
        "+dataset.nodes=60 policy.hops=1",
    ],
    ids=["links", "nodes"],
)
def test_a_run_on_one_network_is_repaired(line, epochs_run):
    nx.write_graph6(nx.caveman_graph(6, 5), "net.g6", header=False)
    small = "split.folds=2 gnn.layers=1 gnn.width=4 train.epochs=1 train.at_a_time=1 device=cpu"
    command, folder = f"{line} {small} output_dir=other cache_dir=new".split(), Path("other")
    toy.run(*command)
    expected, rng = contents(folder), random.Random(0)
    # All but fold 0's weights and its receipt.
    lost = [*folder.glob("[!.]*.*"), *folder.glob("*/held_out.npz"), folder / "fold-1/selected.pt"]
    for path in sorted([*lost, *files(Path("new"))]):
        rng.choice(DAMAGE)(path, rng)
    epochs_run.clear()
    toy.run(*command)
    assert contents(folder) == expected and epochs_run == [(1, 1)]


def flip_a_weight(path):
    """The file still loads, and torch says nothing."""
    weights = max(torch.load(path)["model"].values(), key=torch.numel).numpy().tobytes()
    path.write_bytes(path.read_bytes().replace(weights, bytes([weights[0] ^ 1]) + weights[1:]))
    torch.load(path)


def take_another_folds(path):
    shutil.copy(RUN / "fold-0" / path.name, path)


@pytest.mark.parametrize("change", [flip_a_weight, take_another_folds, Path.unlink])
def test_prediction_refuses_a_changed_checkpoint_and_its_advice_works(
    change, undamaged, epochs_run
):
    predict = "task=predict", "checkpoint=run", "dataset.path=molecules.csv", "output_dir=new"
    change(RUN / "fold-1/epoch-0001.pt")
    with pytest.raises(UserError, match=r"epoch-0001\.pt is missing, damaged or changed.*repeat"):
        toy.run(*predict)
    train()
    assert contents(RUN) == undamaged and epochs_run == [(1, 1), (1, 2)]
    toy.run(*predict)


def test_a_changed_manifest_is_refused_and_then_restored(undamaged, epochs_run):
    manifest = RUN / "run.json"
    manifest.write_text(manifest.read_text().replace('"mean_nodes": ', '"mean_nodes": 1'))
    with pytest.raises(UserError, match=r"run\.json is damaged"):
        toy.run("task=predict", "checkpoint=run", "dataset.path=molecules.csv", "output_dir=new")
    train()
    assert contents(RUN) == undamaged and not epochs_run


def test_a_changed_score_is_restored(undamaged, epochs_run):
    record = records.read(RUN / "result.json")
    record.runs[1].test = 0.0
    records.write(record, RUN / "result.json")
    train()
    assert contents(RUN) == undamaged and not epochs_run


def test_receipts_alone_say_whose_the_folder_is(undamaged, epochs_run):
    for name in ("run.json", "result.json", "failed.json"):
        (RUN / name).write_text('{"kind": "')
    before = [path.read_bytes() for path in files(RUN)]
    with pytest.raises(UserError, match="holds a different run"):
        train("train.lr=0.5")
    assert [path.read_bytes() for path in files(RUN)] == before
    assert train().complete
    assert contents(RUN) == undamaged and not epochs_run


@pytest.mark.parametrize(("name", "first"), [("resume.pt", 1), ("epoch-0001.pt", 1), (None, 2)])
def test_a_repair_can_be_interrupted_and_damaged_too(
    name, first, undamaged, epochs_run, monkeypatch
):
    (RUN / "fold-1/selected.pt").unlink()
    while_training(monkeypatch, (1, 2), ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        train()
    assert repr(content(RUN / "result.json")) == undamaged[str(RUN / "result.json")]
    if name:
        flip_a_weight(RUN / "fold-1" / name)
    epochs_run.clear()
    train()
    assert contents(RUN) == undamaged and epochs_run[0] == (1, first)


def test_a_repair_with_other_digits_keeps_the_first_ones(monkeypatch):
    before = (RUN / "fold-1/selected.pt").read_bytes(), records.read(RUN / "result.json").runs[1]
    (RUN / "fold-1/epoch-0001.pt").unlink()
    monkeypatch.setattr(
        "ngnn.training.fold_setup.derive_seed", lambda *_: 7
    )  # as on another machine
    assert train().runs[1].test != before[1].test
    [kept] = RUN.glob("fold-1/*/")
    scores = records.FoldResult.model_validate_json((kept / "scores.json").read_bytes())
    assert ((kept / "selected.pt").read_bytes(), scores) == before


def test_a_fold_that_was_not_asked_for_is_left_alone(epochs_run):
    (RUN / "fold-1/held_out.npz").write_text("")
    assert len(train("split.only=0").runs) == 2 and not epochs_run


def test_a_purge_while_training_is_noticed_and_made_up_for(undamaged, epochs_run, monkeypatch):
    def purge():
        shutil.rmtree(RUN)
        shutil.rmtree(CACHE)

    shutil.rmtree(RUN)
    while_training(monkeypatch, (1, 1), purge)
    with pytest.raises(UserError, match=r"folds \[0\] .* Run the same command"):
        train()
    epochs_run.clear()
    train()
    assert contents(RUN) == undamaged and epochs_run == [(0, 1), (0, 2)]


def test_a_users_copy_of_a_fold_is_passed_over(epochs_run):
    shutil.copytree(RUN / "fold-1", RUN / "fold-1.bak")
    assert train().complete and not epochs_run
