"""Each tuned kernel against its plain torch form."""

from dataclasses import replace

import pytest
import torch

from ngnn.nn import Steps
from ngnn.ops import BatchNorm, Dropout, chains, forms, linear
from ngnn.ops.cpu import normalising, process, reducing
from ngnn.ops.sparse import Relation
from tests.ops.indices import grouping, lookup, relation

TOLERANCE = {torch.float64: 1e-11, torch.float32: 2e-4}


def operations(tensor):
    """The names in a tensor's autograd graph, which tell the two forms apart."""
    names, nodes = set(), [tensor.grad_fn]
    while nodes:
        if node := nodes.pop():
            names.add(node.name())
            nodes += [earlier for earlier, _ in node.next_functions]
    return names


@pytest.fixture(params=TOLERANCE, ids=str)
def dtype(request):
    return request.param


@pytest.fixture
def both_ways(dtype, monkeypatch):
    """Compares outputs and gradients of `function(leaf)`, where `leaf` makes random inputs."""
    for module in (reducing, normalising):  # several parts on any machine
        monkeypatch.setattr(module, "threads", lambda: process.threads() + 2)

    def run(function):
        torch.manual_seed(0)
        leaves = []

        def leaf(*shape):
            leaves.append(torch.randn(shape, dtype=dtype, requires_grad=True))
            return leaves[-1]

        out, *others = function(leaf)
        return out, others, torch.autograd.grad(out, leaves, torch.randn_like(out))

    def compare(function):
        actual = run(function)
        monkeypatch.setattr(forms, "KERNELS", {})
        expected = run(function)
        assert operations(actual[0]) != operations(expected[0]), "one form ran twice"
        torch.testing.assert_close(actual, expected, rtol=TOLERANCE[dtype], atol=TOLERANCE[dtype])

    return compare


def index(high, count):
    return torch.randint(high, (count,), dtype=torch.int32)


@pytest.mark.parametrize("shape", [(4,), (12, 1), (12, 4)])
def test_a_scale_of_another_shape_is_refused(shape):
    with pytest.raises(ValueError, match="one number or a vector of 12"):
        relation([1] * 12, 12).sum(torch.ones(12, 4), scale=torch.ones(shape))


@pytest.mark.parametrize(
    ("weights", "edges"),  # learned weights with edge features have only the plain form
    [("none", False), ("none", True), ("fixed", False), ("fixed", True), ("learned", False)],
)
@pytest.mark.parametrize("own", ["none", "one scale", "a scale for each row"])
def test_gather(both_ways, weights, edges, own):
    def function(leaf):
        links = relation(index(4, 50).tolist(), 30, kinds=3, weighted=weights == "fixed")
        if weights == "learned":
            links = replace(links, target=links.target.scaled(leaf(len(links.target.index))))
        scale = leaf() if own == "one scale" else leaf(50) if own != "none" else None
        own_term = () if scale is None else (lookup(50, 30), scale)
        return [links.sum(leaf(30, 11), leaf(3, 11) if edges else None, *own_term)]

    both_ways(function)


@pytest.mark.parametrize("how", ["sum", "mean", "max", "min"])
@pytest.mark.parametrize("width", [1, 9])
def test_pool_and_spread(both_ways, how, width):
    def function(leaf):
        groups = grouping(40, 21, weighted=True)
        return [groups.spread(groups.pool(leaf(40, width), how))]

    both_ways(function)


def test_ties_share_the_gradient_of_a_maximum(both_ways):
    both_ways(lambda leaf: [relation([0, 5, 9], 3).reduce(leaf(3, 4), "max")])


def test_softmax(both_ways):
    def function(leaf):
        groups = grouping(40, 21, weighted=True)
        return [torch.cat(groups.softmax(30 * leaf(40), leaf(21)))]

    both_ways(function)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda links, x: links.sum(x, torch.ones(3, 2)), "width is 2"),
        (lambda links, x: links.sum(x, scale=torch.ones(())), "`own` must"),
        (lambda links, x: links.target.scaled(torch.ones(4, 1)), "length 4"),
        (lambda links, x: links.target.softmax(torch.ones(3), torch.ones(2)), "length 4"),
        (lambda links, x: links.target.softmax(torch.ones(4), torch.ones(1)), "length 2"),
    ],
)
def test_what_a_kernel_would_read_out_of_bounds_is_refused(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(relation([2, 2], 30, kinds=3), torch.ones(30, 4))


def test_a_norm_of_another_width_is_refused():
    steps = Steps(["linear", "norm"], 5, 7)
    steps.steps[1] = BatchNorm(3)
    with pytest.raises(ValueError, match="width 3"):
        steps(torch.ones(9, 5))


def test_a_second_derivative_is_refused():
    x = torch.ones(4, 3, requires_grad=True)
    with pytest.raises(RuntimeError, match="second derivative"):
        torch.autograd.grad(relation([2, 2], 4).sum(x).sum(), x, create_graph=True)


def test_dropout_of_everything():
    assert not Dropout(1.0)(torch.ones(3, 3)).any()


def test_pooling_with_an_own_term():
    groups, own, x = grouping(40, 21), lookup(21, 40), torch.randn(40, 3)
    found = Relation(groups).sum(x, own=own, scale=torch.tensor(2.0))
    torch.testing.assert_close(found, (2 * x[own.index]).index_add(0, groups.index, x))


def test_rows_of_another_number_are_refused():
    with pytest.raises(ValueError, match="matrix of 30 rows"):
        relation([2, 2], 30).sum(torch.ones(29, 4))


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize("mode", ["weighted", "unweighted", "no copies", "evaluation"])
def test_batch_norm(both_ways, relu, rows, mode):
    def function(leaf):
        x = 3 * leaf(rows, 10) + 50
        norm = BatchNorm(10, relu).to(x.dtype).train(mode != "evaluation")
        size = {"weighted": index(9, rows) + 2.0, "no copies": torch.zeros(rows)}.get(mode)
        size = size if rows > 1 or mode != "weighted" else torch.ones(1)
        weights = {"weight": leaf(10), "bias": leaf(10)}
        return [torch.func.functional_call(norm, weights, (x, size)), *norm.buffers()]

    both_ways(function)


@pytest.mark.parametrize(("rows", "training"), [(1, True), (301, True), (301, False)])
@pytest.mark.parametrize(
    "steps",
    [
        "linear:nobias norm",
        "linear:37 norm relu linear:3",
        "linear:16 norm linear:40 norm relu linear:2 norm relu elu linear norm",
    ],
)
def test_a_chain_of_maps_and_norms(both_ways, rows, training, steps):
    def function(leaf):
        x, size = leaf(rows, 7), index(9, rows) + 1.0 if rows > 1 else None
        network = Steps(steps.split(), 7).to(x.dtype).train(training)
        weights = {name: leaf(*each.shape) / 4 for name, each in network.named_parameters()}
        return [torch.func.functional_call(network, weights, (x, size)), *network.buffers()]

    both_ways(function)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("layout", ["plain", "columns", "transposed", "repeated"])
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(16, 7, 5), (37, 1, 5), (137, 7, 1)])
@pytest.mark.parametrize("relu", [False, True])
def test_a_linear_map_alone(both_ways, monkeypatch, relu, rows, inputs, outputs, layout, bias):
    for name, value in {"AMD": True, "MIN_ROWS": 1, "MIN_PRODUCTS": 1}.items():
        monkeypatch.setattr(chains, name, value)

    def function(leaf):
        x = {
            "plain": lambda: leaf(rows, inputs),
            "columns": lambda: leaf(rows, 2 * inputs)[:, ::2],
            "transposed": lambda: leaf(inputs, rows).T,
            "repeated": lambda: leaf(1, inputs).expand(rows, -1),
        }[layout]()
        return [linear.linear(x, leaf(outputs, inputs), leaf(outputs) if bias else None, relu)]

    both_ways(function)


@pytest.mark.parametrize("steps", ["linear", "linear relu linear relu", "linear relu linear"])
def test_large_linear_maps_of_fixed_inputs_take_a_kernel(both_ways, monkeypatch, steps):
    monkeypatch.setattr(chains, "AMD", True)

    def function(leaf):
        network = Steps(steps.split(), 96)
        weights = {name: leaf(*each.shape) / 8 for name, each in network.named_parameters()}
        x = torch.randn(230, 96, dtype=weights["steps.0.bias"].dtype)
        return [torch.func.functional_call(network, weights, (x,))]

    both_ways(function)


def test_dropout_drops_independently_at_its_rate_and_its_gradient_follows():
    torch.manual_seed(0)
    x = torch.ones(2000, 200, requires_grad=True)
    y = Dropout(0.65)(x)
    y.sum().backward()
    torch.testing.assert_close(x.grad, y)
    assert y.unique().tolist() == pytest.approx([0, 1 / 0.35])
    assert y.mean().item() == pytest.approx(1, abs=0.01)
    assert (y.detach().T.corrcoef() - torch.eye(200)).abs().max() < 0.11  # five standard errors
    assert y.mean(1).var().item() == pytest.approx(0.65 / 0.35 / 200, rel=0.15)
    assert not torch.equal(y, Dropout(0.65)(x))


def test_a_size_is_a_number_of_repeats():
    x, size = torch.randn(5, 3).double(), torch.tensor([1, 4, 2, 1, 7])
    ours, theirs = BatchNorm(3).double(), torch.nn.BatchNorm1d(3).double()
    expected = theirs(x.repeat_interleave(size, dim=0))
    torch.testing.assert_close(ours(x, size).repeat_interleave(size, dim=0), expected)
    torch.testing.assert_close(ours.running_var, theirs.running_var)


def test_a_nan_is_not_swallowed_by_a_fused_relu():
    x = torch.tensor([[torch.nan], [1.0]])
    assert relation([1], 1, kinds=1).sum(x[:1], torch.zeros(1, 1)).isnan().all()
    assert grouping(2, 1).pool(x, "max").isnan().all()
    assert BatchNorm(1, relu=True)(x).isnan().all()


def test_edges_count_in_a_relation_without_a_source():
    torch.manual_seed(0)
    target, edge = grouping(20, 3), lookup(20, 2)
    x, edge_x = (torch.randn(rows, 5, dtype=torch.float64, requires_grad=True) for rows in (20, 2))
    found = Relation(target, edge=edge).sum(x, edge_x)
    expected = x.new_zeros(3, 5).index_add(0, target.index, (x + edge_x[edge.index]).relu())
    torch.testing.assert_close(
        *([out, *torch.autograd.grad(out.square().sum(), (x, edge_x))] for out in (found, expected))
    )
