"""A fast path is used only if it gives what the plain form does."""

from functools import partial
from itertools import count
from types import SimpleNamespace

import pytest
import torch

from ngnn.data.dataset import Target
from ngnn.engine.fast_paths import GPU_OPTIONS
from ngnn.engine.model_copy import model_copy
from ngnn.engine.objective import Objective, Scale
from ngnn.ops import cpu, forms
from ngnn.settings.training import TrainSettings
from tests.training import toy

BRIEFLY = "train.epochs=2", "split.only=0", "precision=float64", "gnn.layers=1"


@pytest.fixture
def traced(monkeypatch):
    """The graphs that are compiled, by the backend that needs no C++ compiler."""
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    monkeypatch.setattr("ngnn.batch.feeding.DEVIATIONS", (5.0,))
    return graphs


@pytest.mark.parametrize(
    "model",
    [
        "aggregation=nested policy.distances=[spd,resistance]",
        "aggregation=ds",
        "aggregation=dss",
        "aggregation=sun gnn=gine",
        "aggregation=sswl_plus policy.hops=",
    ],
)
def test_a_compiled_step_is_one_graph_and_gives_the_same_losses(graphs, tmp_path, traced, model):
    eager = toy.train(graphs, tmp_path / "eager", *BRIEFLY, *model.split())
    compiled = toy.train(
        graphs, tmp_path / "compiled", *BRIEFLY, *model.split(), "engine.compile=true"
    )
    assert compiled.environment["compiled"], compiled.environment["fallbacks"]
    assert compiled.runs[0].train_loss == pytest.approx(eager.runs[0].train_loss, rel=1e-7)
    (graph,) = traced
    assert "ngnn.gather" in graph.code and ".item()" not in graph.code


@pytest.mark.slow
def test_torchs_own_compiler_gives_the_same_losses(graphs, tmp_path):
    model = *BRIEFLY, "aggregation=sun", "gnn=gine"
    eager = toy.train(graphs, tmp_path / "eager", *model)
    compiled = toy.train(graphs, tmp_path / "compiled", *model, "engine.compile=true")
    assert compiled.environment["compiled"], compiled.environment["fallbacks"]
    assert compiled.runs[0].train_loss == pytest.approx(eager.runs[0].train_loss, rel=1e-7)


def test_without_a_compiler_the_run_says_so_and_goes_on(graphs, tmp_path, monkeypatch, caplog):
    def missing(*arguments, **options):
        raise RuntimeError("No working C++ compiler found")

    monkeypatch.setattr(torch, "compile", missing)
    record = toy.train(graphs, tmp_path, *BRIEFLY, "engine.compile=true")
    assert not record.environment["compiled"] and "C++" in record.environment["fallbacks"][0]
    assert "goes on with eager code" in caplog.text


def test_the_loss_of_several_classes_compiles():
    objective = Objective((Target("y", ("a", "b", "c")),), TrainSettings(), Scale((0,), (1,)))
    logits, labels = torch.randn(4, 3), torch.tensor([0, 2, 1, 2])
    loss = torch.compile(objective.loss, fullgraph=True, backend="eager")
    expected = torch.nn.functional.cross_entropy(logits, labels)
    torch.testing.assert_close(loss(logits, labels[:, None].float()), expected)


def test_random_signs_do_not_fail_the_checks(graphs, tmp_path, monkeypatch):
    monkeypatch.setattr(torch, "compile", lambda step, **options: step)
    monkeypatch.setattr(forms, "KERNELS", {"cpu": SimpleNamespace(**vars(cpu))})
    model = "aggregation=subgraphormer", "aggregation.eigenvectors=4", "policy.hops="
    record = toy.train(graphs, tmp_path, *BRIEFLY, *model, "engine.compile=true")
    assert (record.environment["kernels"], record.environment["fallbacks"]) == ("tuned", [])


def test_torchs_compiler_knows_the_options_for_a_gpu():
    assert callable(torch.compile(torch.sin, options=GPU_OPTIONS))


def test_a_model_that_cannot_be_padded_is_refused(ngnn):
    code, output = ngnn("gnn._target_=torch_geometric.nn.SAGEConv", "engine.compile=true")
    assert code == 1 and "cannot be padded" in output


def wrong_gradient(*arguments):
    grad_x, *others = cpu.gather_gradients(*arguments)
    return 1.2 * grad_x, *others


def failing(*arguments):
    raise RuntimeError("PTX assembly aborted")


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [(cpu.gather_gradients, None), (wrong_gradient, "differs"), (failing, "PTX assembly aborted")],
)
def test_kernels_that_differ_or_fail_give_way_to_the_plain_form(
    graphs, tmp_path, monkeypatch, caplog, kernel, cause
):
    expected = toy.train(graphs, tmp_path / "usual", *BRIEFLY)
    as_on_a_gpu = SimpleNamespace(**vars(cpu) | {"gather_gradients": kernel})
    monkeypatch.setattr(forms, "KERNELS", {"cpu": as_on_a_gpu})
    record = toy.train(graphs, tmp_path / "checked", *BRIEFLY)
    assert record.runs[0].train_loss == pytest.approx(expected.runs[0].train_loss, rel=1e-7)
    assert record.environment["kernels"] == ("plain" if cause else "tuned")
    assert [cause in text for text in record.environment["fallbacks"]] == [True] * bool(cause)
    assert ("goes on with plain torch" in caplog.text) == bool(cause)


@pytest.mark.filterwarnings("ignore:.*weight_norm.*:FutureWarning")
def test_trials_of_a_model_with_its_own_dropout_and_computed_weights_agree():
    model = torch.nn.utils.weight_norm(torch.nn.Linear(3, 50))
    before, outputs = torch.get_rng_state(), []
    for _ in range(2):
        with model_copy(model, torch.device("cpu")) as copy:
            outputs.append(torch.nn.functional.dropout(copy(torch.ones(1, 3))))
            outputs[-1].sum().backward()
    assert torch.equal(*outputs)
    assert torch.equal(torch.get_rng_state(), before)
    assert model.weight_v.grad is None


def test_a_later_shape_that_does_not_compile_runs_eagerly(graphs, tmp_path, monkeypatch):
    calls = count()

    def compile_at_first(step, **options):
        return lambda *arguments: step(*arguments) if next(calls) < 5 else failing()

    expected = toy.train(graphs, tmp_path / "eager", *BRIEFLY)
    monkeypatch.setattr(torch, "compile", compile_at_first)
    record = toy.train(graphs, tmp_path / "compiled", *BRIEFLY, "engine.compile=true")
    assert record.runs[0].train_loss == pytest.approx(expected.runs[0].train_loss, rel=1e-7)
    (fallback,) = record.environment["fallbacks"]
    assert "on a batch" in fallback and not record.environment["compiled"]


def test_predictions_check_the_kernels_too(graphs, tmp_path, monkeypatch, caplog):
    toy.train(graphs, tmp_path / "run", *BRIEFLY)

    def predict(name):
        places = f"checkpoint={tmp_path / 'run'}", f"output_dir={tmp_path / name}"
        toy.run("task=predict", f"dataset.path={graphs}", *places)
        return (tmp_path / name / "predictions.csv").read_text()

    expected = predict("usual")
    monkeypatch.setattr(
        forms, "KERNELS", {"cpu": SimpleNamespace(**vars(cpu) | {"gather": failing})}
    )
    assert predict("checked") == expected
    assert "goes on with plain torch" in caplog.text
