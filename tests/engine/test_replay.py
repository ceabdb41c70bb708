"""The replayed gradient of batches that the host builds, against a stand-in for CUDA graphs."""

import signal

import pytest
import torch

from ngnn.batch.feeding import Padder
from ngnn.engine import fast_paths
from ngnn.runs import checkpoints
from tests.training import toy

RECIPE = "train.epochs=2", "split.only=0", "precision=float64", "engine.resident=false"


def assert_replay_changes_nothing(cuda, data, folder, *changes):
    replayed = toy.train(data, folder / "replayed", *RECIPE, *changes)
    assert replayed.environment["replayed"], replayed.environment["fallbacks"]
    assert max(graph.replays for graph in cuda.graphs) > 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fast_paths, "GradientReplayer", lambda gradients, model: gradients)
        padded = toy.train(data, folder / "padded", *RECIPE, *changes)
    assert toy.numbers(replayed) == toy.numbers(padded)


def slow(*lines):
    return [pytest.param(line, marks=pytest.mark.slow) for line in lines]


@pytest.mark.parametrize(
    "model",
    [
        "encoder.width=null gnn.dropout=0.3",
        *slow(
            *(
                f"gnn={name}"
                for name in ["gin", "gcn", "gcn_sum", "sage", "graphconv", "gat", "ggnn"]
            ),
            *(f"gnn={name}" for name in ["gated_gcn", "attention", "dgcnn"]),
            *(f"aggregation={name}" for name in ["ds", "dss", "sun", "gnn_ak_plus", "id_gnn"]),
            *(f"aggregation={name} policy.hops=" for name in ["sswl_plus", "n2", "i2"]),
            "aggregation=hymn policy.hops= train.epochs=4",  # its batches take two shapes
            "aggregation=subgraphormer aggregation.eigenvectors=2 policy.hops=",
            "policy=none policy.hops= gnn.virtual_node=true",
            "policy=edge_deleted policy.hops= policy.sample=0.5 aggregation=ds",
            "policy.distances=[spd,resistance] aggregation.subgraph_pool=max",
            "encoder.encodings=[{kind:rwse,size:2}] optimizer=asam train.clip=0.1",
        ),
    ],
)
def test_a_padded_step_can_be_recorded_and_freezes_nothing(cuda, molecules, tmp_path, model):
    assert_replay_changes_nothing(cuda, molecules, tmp_path, "dataset.targets=[y]", *model.split())


@pytest.mark.slow
@pytest.mark.parametrize("source", ["network", "several"])
@pytest.mark.parametrize("model", ["policy=ego", "policy=none policy.hops=", "aggregation=dss"])
def test_so_can_one_on_nodes(cuda, graphs, tmp_path, source, model):
    data = "dataset=pyg dataset.path= dataset.level=node dataset._target_=tests.data.networks"
    changes = f"{data}.{source} {model} train.batch_size={8 if source == 'network' else 2}"
    assert_replay_changes_nothing(cuda, graphs, tmp_path, *changes.split(), "train.epochs=4")


@pytest.mark.parametrize("failing", [1, 2], ids=["in the check", "in a fold"])
def test_a_capture_that_fails_gives_way_to_eager_code(cuda, graphs, tmp_path, failing):
    def fail():
        if len(cuda.graphs) == failing:
            raise torch.OutOfMemoryError("CUDA out of memory")

    cuda.on_capture = fail
    record = toy.train(graphs, tmp_path / "failed", *RECIPE)
    (fallback,) = record.environment["fallbacks"]
    assert "out of memory" in fallback and not record.environment["replayed"]
    assert (cuda.on_stream, cuda.random_state, cuda.sync_mode) == ("default", "usable", 0)
    assert len(cuda.graphs) == failing
    expected = toy.train(graphs, tmp_path / "usual", *RECIPE).runs[0].train_loss
    assert record.runs[0].train_loss == pytest.approx(expected, rel=1e-7)


def test_recordings_make_room_for_a_batch_that_fits_no_shape(cuda, graphs, tmp_path, monkeypatch):
    loss, pack = fast_paths.FastPaths.compiled_loss, Padder._padded

    def short_of_memory(self, model, objective, bag, labels):
        if len(cuda.graphs) > 1 and self.replays and bag.example_size is None:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return loss(self, model, objective, bag, labels)

    def unless_short(self, ids, seed):
        return pack(self, ids, seed) if len(ids) == 8 else self.batcher.batch(ids, True, seed)

    monkeypatch.setattr(Padder, "_padded", unless_short)
    monkeypatch.setattr(fast_paths.FastPaths, "compiled_loss", short_of_memory)
    record = toy.train(graphs, tmp_path, *RECIPE)
    assert "out of memory" in record.environment["fallbacks"][0]


def test_a_signal_waits_for_the_capture_and_then_saves_the_epoch(
    cuda, graphs, tmp_path, monkeypatch
):
    save, streams = checkpoints.save, []

    def saving(state, path):
        streams.append(cuda.on_stream)
        save(state, path)

    monkeypatch.setattr(checkpoints, "save", saving)
    cuda.on_capture = lambda: len(cuda.graphs) == 2 and signal.raise_signal(signal.SIGTERM)
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # as in a worker
    try:
        with pytest.raises(KeyboardInterrupt):
            toy.train(graphs, tmp_path, *RECIPE, "train.batches_per_epoch=1", "train.epochs=9")
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert streams == ["default"] and (tmp_path / "fold-0/resume.pt").exists()
