"""The GPU's linear maps and chains against plain torch: on a GPU, or else interpreted."""

from copy import deepcopy

import pytest
import torch

from ngnn.engine.norm_statistics import _in_one_pass, norms_of
from ngnn.nn.steps import Steps
from ngnn.ops import forms
from ngnn.ops.linear import linear

triton = pytest.importorskip("ngnn.ops.triton")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
pytestmark = [pytest.mark.gpu] * (DEVICE == "cuda")

NETWORKS = {
    "narrow": "linear:20 norm relu linear:64:nobias norm linear:3 norm relu",
    "open": "linear:6 relu linear:7 norm relu linear:8 relu linear:1",
    "without norms": "linear:9 relu linear:70 relu linear:33 relu linear:65",
    "mixed": "linear:33 norm relu linear:70 norm relu linear:40 norm linear:5 norm linear:66",
}


@pytest.fixture(autouse=True)
def kernels(monkeypatch):
    monkeypatch.setattr(forms, "KERNELS", {DEVICE: triton})


def network(name):
    torch.manual_seed(0)
    model = Steps(NETWORKS[name].split(), 5)
    for norm in norms_of(model):
        for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            tensor.data.uniform_(0.2, 1)
    return model


def results(model, x, size, learns_input=True):
    """Return the output, the gradients and the running statistics."""
    like = next(model.parameters())
    x = x.to(like).requires_grad_(learns_input)
    y = model(x, None if size is None else size.to(like.device))
    grad = torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(y)
    grads = torch.autograd.grad(y, [x] * learns_input + list(model.parameters()), grad)
    return [each.detach().cpu().double() for each in (y, *grads, *model.buffers())]


def assert_like_plain_torch(model, x, size, tolerance=2e-4, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forms, "KERNELS", {})
        expected = results(deepcopy(model).double(), x, size, **options)
    found = results(model.to(DEVICE), x, size, **options)
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("name", NETWORKS)
def test_outputs_gradients_and_running_statistics(name, training):
    model = network(name).train(training)
    assert_like_plain_torch(model, torch.randn(70, 10)[:, ::2], torch.randint(4, (70,)))


def test_a_program_takes_several_tiles(monkeypatch):
    monkeypatch.setattr("ngnn.ops.triton.chains.MANY_PARTS", 2)
    monkeypatch.setattr("ngnn.ops.triton.columns.MANY_PARTS", 2)
    monkeypatch.setattr("ngnn.ops.triton.products.FEW_ROWS", 2)
    assert_like_plain_torch(network("mixed"), torch.randn(140, 5), None, learns_input=False)


@pytest.mark.parametrize("sizes", [[], [0, 1, 0]])
def test_a_batch_without_a_variance_uses_the_running_statistics(sizes):
    assert_like_plain_torch(network("mixed"), torch.randn(len(sizes), 5), torch.tensor(sizes))


def test_float64_keeps_its_accuracy():
    assert_like_plain_torch(network("open").double(), torch.randn(9, 5), None, tolerance=1e-7)


def test_a_gpu_without_tf32(monkeypatch):
    monkeypatch.setattr("ngnn.ops.triton.products.capability", lambda device: 75)
    assert_like_plain_torch(network("mixed"), torch.randn(20, 5), None)


def test_another_momentum_and_a_hook_leave_the_chain():
    model, seen = network("narrow"), []
    model.steps[1].momentum = 0.5
    model.steps[2].register_forward_hook(lambda *call: seen.append(call[-1].shape))
    assert_like_plain_torch(model, torch.randn(9, 5), None)
    assert seen == [(9, 64)] * 2


def test_bfloat16_maps_have_float32_norms():
    model, x = network("open").to(DEVICE), torch.randn(30, 5, device=DEVICE)
    with torch.autocast(DEVICE, torch.bfloat16):
        y = model(x)
    y.sum().backward()
    assert y.dtype == torch.bfloat16
    torch.testing.assert_close(y.float(), model(x), rtol=0, atol=0.03)


def test_a_compiler_traces_the_operators_instead():
    model, x = network("open"), torch.randn(9, 5)
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    expected = results(deepcopy(model).to(DEVICE), x, None)
    found = results(compiled.to(DEVICE), x, None)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["narrow", "mixed"])
def test_a_bias_before_a_training_norm_has_no_gradient_at_all(name):
    model = network(name).to(DEVICE)
    model(torch.randn(9, 5, device=DEVICE)).square().sum().backward()
    assert not model.steps[0].bias.grad.any() and not model.steps[4].bias.grad.any()


@torch.no_grad()
def test_estimating_statistics_rounds_like_the_evaluation_after_it():
    model, outputs = network("mixed").to(DEVICE).eval(), []
    x, size = torch.randn(70, 5, device=DEVICE), torch.randint(4, (70,), device=DEVICE)
    _in_one_pass(norms_of(model), lambda: outputs.append(model(x, size)))
    assert torch.equal(model(x, size), outputs[0])
    first = model.steps[0](x).repeat_interleave(size, dim=0)
    torch.testing.assert_close(model.steps[1].running_mean, first.mean(0))
    torch.testing.assert_close(model.train()(x, size), outputs[0], rtol=1e-4, atol=1e-4)


def test_a_fused_relu_keeps_a_nan():
    x = torch.full((2, 5), torch.nan, device=DEVICE)
    assert network("open").to(DEVICE).eval()(x).isnan().all()
    assert linear(x, torch.ones(3, 5, device=DEVICE), relu=True).isnan().all()


def test_a_second_derivative_is_refused():
    x = torch.ones(2, 5, device=DEVICE, requires_grad=True)
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(linear(x, x).sum(), x, create_graph=True)
