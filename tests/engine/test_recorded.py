"""The recorded step and several models at once, against a stand-in for CUDA's graphs."""

import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest
import torch

from ngnn.batch import collation, packs
from ngnn.batch.builder import BagBuilder
from ngnn.engine import epochs, replay
from ngnn.engine.keyed_dropout import KeyedDropout
from ngnn.runs import records
from ngnn.runtime.interruptions import ResumePoint
from ngnn.training.path_choice import PathChoice
from ngnn.training.trainer import Trainer
from tests.engine.conftest import play_a_gpu
from tests.engine.graph_stand_in import Stream
from tests.engine.test_resident import MODELS, RECIPE, assert_same_numbers
from tests.runtime import test_processes
from tests.runtime.teams import LOOPBACK, free_port
from tests.training import toy

DROPOUT = "gnn.dropout=0.3", "train.checkpoint_seconds=0", "train.ensemble_every=2"
HOST = "engine.resident=false", "engine.replay=false"
WITHOUT_DROPOUT = {
    "sort_pool": "aggregation.head=[linear:8,relu]",
    "drop_gnn": "aggregation.head_dropout=0",
}


def train(*arguments):
    record = toy.train(*arguments)
    paths = [record.environment[key] for key in ("resident", "replayed", "fallbacks")]
    assert paths == [True, True, []]
    return record


@pytest.mark.parametrize(
    "model",
    [
        "optimizer=adamw schedule=cosine train.clip=0.1 train.norm_statistics=running",
        "optimizer=asam aggregation=dss train.epochs=3",
        *(
            pytest.param(line, marks=pytest.mark.slow)
            for line in MODELS
            if "dropout" not in line and "_target_" not in line
        ),
    ],
)
def test_it_gives_the_losses_of_eager_steps_on_the_host(cuda, molecules, tmp_path, model):
    changes = *RECIPE, *model.split(), *(v for k, v in WITHOUT_DROPOUT.items() if k in model)
    recorded = train(molecules, tmp_path / "recorded", *changes)
    assert max(graph.replays for graph in cuda.graphs) > 1
    # The rate lies on the device as a float32.
    assert_same_numbers(recorded, toy.train(molecules, tmp_path / "host", *changes, *HOST), 1e-5)


def test_batches_of_several_shapes_keep_their_order(cuda, molecules, tmp_path, monkeypatch):
    monkeypatch.setattr("ngnn.batch.shapes.LEAST_ROWS", 0)
    changes = *RECIPE, "train.batch_size=2", "train.epochs=3"
    recorded = train(molecules, tmp_path / "recorded", *changes)
    assert len(cuda.graphs) > 2 + 2  # those of the check, then a review and more than one step
    assert_same_numbers(recorded, toy.train(molecules, tmp_path / "host", *changes, *HOST), 1e-5)


@pytest.mark.parametrize("kept_bytes", [0, 2**20])
def test_a_later_epoch_uploads_its_schedule_replays_and_reads_back_once(
    cuda, graphs, tmp_path, monkeypatch, kept_bytes
):
    monkeypatch.setattr("ngnn.engine.evaluation.KEPT_BYTES", kept_bytes)
    calls, by_epoch, run_epoch = Counter(), [], Trainer.run_epoch

    def count(owner, name):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: calls.update([name]) or function(*a, **k))

    count(packs, "upload")
    count(epochs, "upload"), count(collation, "upload"), count(BagBuilder, "bag")
    count(replay.Recorder, "read_back"), count(torch.nn.Module, "_call_impl")

    def watched(self, advance):
        calls.clear(), cuda.replayed.clear()
        yield from run_epoch(self, advance)
        by_epoch.append((dict(calls), list(cuda.replayed)))

    monkeypatch.setattr(Trainer, "run_epoch", watched)
    train(graphs, tmp_path, "split.only=0")
    assert not any("bag" in calls for calls, _ in by_epoch)
    for calls_of_epoch, (*steps, review) in by_epoch[2:]:  # the second records the review
        assert calls_of_epoch == {"upload": 1, "read_back": 1}
        assert steps == [steps[0]] * 3 and review is not steps[0]  # of 8, 8 and 1 graphs


def test_each_model_is_recorded_and_replayed_on_a_stream_of_its_own(cuda, graphs, tmp_path):
    together = train(graphs, tmp_path / "together", *DROPOUT)
    streams = [graph.streams for graph in cuda.graphs[2:]]
    assert {len(each) for each in streams} == {1} and len(set.union(*streams)) == 3
    assert all(set(stream.waited_for) == {"default"} for stream in set.union(*streams))
    first_steps = [next(iter(graph.streams)) for graph in cuda.replayed if graph in cuda.graphs[2:]]
    assert len(set(first_steps[:3])) == 3  # they take turns
    alone = train(graphs, tmp_path / "alone", *DROPOUT, "train.at_a_time=1")
    assert toy.numbers(together) == toy.numbers(alone)


def test_no_two_models_share_a_stream_and_each_is_awaited_before_its_memory_is_freed(
    cuda, graphs, tmp_path
):
    first, second, third = Stream(), Stream(), Stream()
    cuda.Stream = itertools.cycle([first, first, second, first, second, third]).__next__
    train(graphs, tmp_path, "train.epochs=2")
    assert set.union(*(graph.streams for graph in cuda.graphs[2:])) == {first, second, third}
    assert first.synchronized and second.synchronized and third.synchronized


def test_packs_in_pinned_memory_are_staged_on_another_stream_for_the_same_run(
    cuda, molecules, tmp_path, monkeypatch
):
    expected, copying, waits = toy.train(molecules, tmp_path / "host", *RECIPE, *HOST), Stream(), []
    cuda.on_stream = main = Stream()
    monkeypatch.setattr(packs, "cuda", cuda)
    monkeypatch.setattr(packs, "_copying_stream", lambda device: copying)
    monkeypatch.setattr(packs.Packs, "is_on_device", False)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda self, stream: waits.append(stream))
    assert_same_numbers(train(molecules, tmp_path / "pinned", *RECIPE), expected)
    assert set(main.waited_for) == {copying} and waits == [main] * len(main.waited_for)


def test_the_collation_and_the_dropout_compile_for_sm_90(tmp_path):
    pytest.importorskip("triton")
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.engine.ahead_of_time"]
    subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], check=True)


def test_adam_is_fused_and_capturable_with_its_rate_as_a_tensor(cuda, graphs, tmp_path):
    train(graphs, tmp_path, "split.only=0")
    operators = {str(call[0]) for graph in cuda.graphs for call in graph.calls}
    assert "aten._fused_adam_.tensor_lr" in operators


@pytest.mark.parametrize("optimizer", ["adam", "asam"])
def test_a_signal_saves_every_model_and_each_resumes_to_its_digits(
    cuda, graphs, tmp_path, monkeypatch, optimizer
):
    recipe = "gnn.dropout=0.3", f"optimizer={optimizer}", "schedule=cosine", "split.only=[0,1]"
    expected = train(graphs, tmp_path / "unbroken", *recipe)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "run_epoch", Trainer.run_epoch)
        toy.signal_during(1, 3, signal.SIGINT)
        toy.train(graphs, tmp_path / "broken", *recipe)
    assert len(list(tmp_path.glob("broken/*/resume.pt"))) == 2
    assert toy.numbers(train(graphs, tmp_path / "broken", *recipe)) == toy.numbers(expected)


def test_a_sweeps_jobs_train_together_on_one_set_of_packs(cuda, ngnn, graphs):
    command = toy.command(graphs, "runs", "split.only=0", "train.epochs=2", "gnn.dropout=0.3")
    code, output = ngnn(*command, "seed=0,1", "train.lr=0.01,1e30", "--multirun")
    assert code == 1 and "2 of 4 jobs failed" in output and "diverged" in output
    assert output.index("[1] Fold 0, epoch 1/2") < output.index(
        "[0] Fold 0, epoch", output.index("[0] Fold 0, epoch") + 1
    )
    (log,) = Path("runs").glob("sweeps/*/0/job.log")
    assert "Fold 0, epoch 1/2" in log.read_text()
    together = records.read(next(Path("runs").glob("*seed1*/result.json")))
    assert ngnn(*command, "seed=1", "output_dir=alone")[0] == 0
    assert toy.numbers(together) == toy.numbers(records.read(Path("alone/result.json")))


def test_no_more_models_run_than_fit_and_one_that_does_not_is_finished_alone(
    cuda, graphs, tmp_path, monkeypatch, caplog
):
    expected, check = train(graphs, tmp_path / "usual"), PathChoice._check_recorded
    running, most, run_epoch = set(), [], Trainer.run_epoch

    def measured(self, fast):
        check(self, fast)
        fast.memory_fraction = 0.4

    def watched(self, advance):
        running.add(self.fold), most.append(len(running))
        try:
            if (self.fold, self.epoch) == (1, 2) and len(running) > 1:
                raise torch.OutOfMemoryError
            yield from run_epoch(self, advance)
        finally:
            running.remove(self.fold)

    monkeypatch.setattr(PathChoice, "_check_recorded", measured)
    monkeypatch.setattr(Trainer, "run_epoch", watched)
    assert toy.numbers(train(graphs, tmp_path / "tight")) == toy.numbers(expected)
    assert max(most) == 2 and "ran out of memory" in caplog.text


def test_a_wrong_collation_gives_way_to_the_replayed_gradient(cuda, graphs, tmp_path, monkeypatch):
    expected, collate = (
        toy.train(graphs, tmp_path / "host", "engine.resident=false"),
        collation.collate,
    )

    def wrong(integers, reals, *others):
        collate(integers, reals, *others)
        reals[1::2] *= 2

    monkeypatch.setattr(collation, "collate", wrong)
    record = toy.train(graphs, tmp_path / "checked")
    assert [record.environment[key] for key in ("resident", "replayed")] == [False, True]
    assert "differs from the plain form" in record.environment["fallbacks"][0]
    assert toy.numbers(record) == toy.numbers(expected)


def test_a_later_recording_that_fails_changes_no_number(cuda, graphs, tmp_path):
    expected = train(graphs, tmp_path / "usual", *DROPOUT, "split.only=0")

    def fail():
        if len(cuda.graphs) == 4 + 3:  # after the first run's, and the check's two
            raise torch.OutOfMemoryError("CUDA out of memory")

    cuda.on_capture = fail
    record = toy.train(graphs, tmp_path / "failed", *DROPOUT, "split.only=0")
    assert "out of memory" in record.environment["fallbacks"][0]
    assert toy.numbers(record) == toy.numbers(expected)


def test_prediction_replays_its_pass_for_each_further_checkpoint(cuda, ngnn, graphs):
    for folder, path in (("packed", []), ("host", HOST)):
        assert ngnn(*toy.command(graphs, "run", *HOST))[0] == 0
        manifest = records.load(records.Manifest, Path("run/run.json"))
        manifest.config["engine"] |= {"resident": not path, "replay": not path}
        records.write(manifest, Path("run/run.json"))
        command = "task=predict", "checkpoint=run", f"dataset.path={graphs}", f"output_dir={folder}"
        assert ngnn(*command)[0] == 0
    assert [graph.replays for graph in cuda.graphs] == [2]
    packed, host = (pd.read_csv(f"{folder}/predictions.csv") for folder in ("packed", "host"))
    pd.testing.assert_frame_equal(packed, host, atol=1e-4)


def test_keyed_dropout_drops_its_share_and_its_gradient_follows_the_mask():
    pytest.importorskip("triton")
    device = "cuda" if torch.cuda.is_available() else "cpu"

    def dropped(key):
        x = torch.ones(40, 100, requires_grad=True, device=device)
        with KeyedDropout(torch.tensor(key, device=device)):
            first, second = (torch.nn.Dropout(0.25)(x) for _ in range(2))
        first.sum().backward()
        assert torch.equal(x.grad, first)
        return first, second

    state = torch.get_rng_state()
    (first, second), (again, _), (later, _) = dropped(7 << 32), dropped(7 << 32), dropped(8 << 32)
    assert torch.equal(first, again) and torch.equal(state, torch.get_rng_state())
    assert first.unique().tolist() == pytest.approx([0, 4 / 3])
    for other in (second, later):
        assert ((first == 0) & (other == 0)).float().mean().item() == pytest.approx(
            0.25**2, abs=0.015
        )


@pytest.mark.slow
def test_drop_gnns_random_bags_stay_on_the_host_and_are_replayed(cuda, graphs, tmp_path):
    record = toy.train(graphs, tmp_path, "aggregation=drop_gnn", "policy.hops=", "split.only=0")
    paths = [record.environment[key] for key in ("resident", "replayed", "fallbacks")]
    assert paths == [False, True, []] and max(graph.replays for graph in cuda.graphs) > 1


@pytest.mark.slow
def test_seals_folds_train_together_and_one_that_does_not_fit_waits(cuda, tmp_path, monkeypatch):
    nx.write_graph6(nx.caveman_graph(10, 5), network := tmp_path / "net.g6", header=False)
    seal = [
        "experiment=link/seal",
        "dataset.hops=1",
        "policy.hops=",
        "split.kind=",
        "train.epochs=2",
    ]
    alone, check = train(network, tmp_path / "alone", *seal, "train.at_a_time=1"), []
    assert toy.numbers(train(network, tmp_path / "together", *seal)) == toy.numbers(alone)
    usual = PathChoice._check_recorded

    def crowded(self, fast):
        check.append(min(self.train_ids))
        if check == [0, 1, 2]:
            raise torch.OutOfMemoryError("CUDA out of memory")
        usual(self, fast)

    monkeypatch.setattr(PathChoice, "_check_recorded", crowded)
    assert toy.numbers(train(network, tmp_path / "crowded", *seal)) == toy.numbers(alone)
    assert check == [0, 1, 2, 2]


@pytest.mark.slow
def test_two_processes_collate_from_packs_and_replay_their_gradients(cuda, graphs, tmp_path):
    team = {**LOOPBACK, "MASTER_PORT": free_port(), "WORLD_SIZE": "2"}
    recipe = *test_processes.RECIPE, "optimizer=asam", "train.clip=0.1"
    command = toy.command(graphs, tmp_path / "two", *recipe)
    processes = [toy.start(command, play_a_gpu, **team, RANK=r, LOCAL_RANK=r) for r in "01"]
    assert toy.exit_codes(processes) == [0, 0]
    used = records.read(tmp_path / "two/result.json").environment
    assert [used[key] for key in ("resident", "replayed", "fallbacks")] == [True, True, []]
    alone = toy.train(graphs, tmp_path / "one", *recipe, *HOST)
    test_processes.assert_close(tmp_path / "two", alone)


def test_a_signal_during_the_wait_for_a_file_waits_for_that_file_too(tmp_path, monkeypatch):
    written, main = [], threading.main_thread().ident

    def save(checkpoint, path):
        if path.name == "member":
            time.sleep(0.1)
            signal.pthread_kill(main, signal.SIGUSR1)
            time.sleep(0.1)
        written.append(path.name)

    monkeypatch.setattr("ngnn.runs.checkpoints.save", save)
    point, previous = ResumePoint(tmp_path / "state", 60, True), signal.getsignal(signal.SIGUSR1)
    signal.signal(signal.SIGUSR1, lambda *arguments: None)
    try:
        with ResumePoint.all_written_on_signals(), point.written_if_stopped():
            point.save({}, tmp_path / "member")
            point.move_to(dict)
            point.wait()
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert written == ["member", "state"]
