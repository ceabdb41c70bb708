"""Calls of each operator on awkward inputs: empty rows, hubs, odd widths and ties."""

from dataclasses import replace

import torch

from ngnn.batch import trees
from ngnn.ops import BatchNorm
from ngnn.ops.matrices import Matrices
from ngnn.ops.relay import GradientRelay
from tests.ops.indices import grouping, lookup, relation

DEGREES = [0, 3, 1100, 1, 0, 2, 256, 5, 0]


def gine(leaf, place):
    links = place(relation(DEGREES, 3, kinds=2, weighted=True))
    return links.sum(leaf(3, 70), leaf(2, 70), place(lookup(9, 3)), leaf())


def gin_on_copies(leaf, place):
    return place(relation([2, 0, 1, 3] * 20, 80)).sum(leaf(80, 5), scale=leaf())


def attention(leaf, place):
    links = place(relation(DEGREES, 12, weighted=True))
    share, own_share = links.target.softmax(5 * leaf(sum(DEGREES)), leaf(9))
    attended = replace(links, target=replace(links.target, weight=share))
    return attended.sum(leaf(12, 3), own=place(lookup(9, 12)), scale=own_share)


def tied_maxima(leaf, place):
    return place(relation(DEGREES, 4)).reduce(leaf(4, 3), "max")


def pooling(leaf, place):
    groups, x = place(grouping(900, 2, weighted=True)), leaf(900, 7)[:, ::3]
    return groups.spread(groups.pool(x, "mean") * groups.pool(x, "min"))


def no_entries(leaf, place):
    links, x = place(relation([0, 0], 2, kinds=1)), leaf(2, 3)
    return links.sum(x, leaf(1, 3), scale=leaf()) + links.reduce(x, "max")


def short_and_long_groups(leaf, place):
    """No group is a hub, and the mean degrees ask for each tiling."""
    x, degrees = leaf(6, 3), ([1, 9, 0, 8, 40, 2] + [1] * 6, [64, 3, 0, 65, 17, 1], [90, 16])
    return torch.cat(
        [place(relation(each, 6, weighted=True)).reduce(x, "mean") for each in degrees]
    )


def folded_sums(leaf, place):
    links, own = place(relation([2, 0, 11, 3], 4, kinds=2)), place(lookup(4, 4))
    x, onto = leaf(4, 70), leaf(4, 140)[:, ::2]
    y = links.sum(x, leaf(2, 70), scale=leaf(), shift=1.0, onto=onto)
    y = links.sum(x, scale=leaf(4), shift=1.0, onto=y)
    return links.sum(x, own=own, scale=leaf(4), shift=1.0, onto=y)


def folded_spreads(leaf, place):
    groups, weight = place(lookup(40, 3)), place(torch.randint(3, (40,)).double())
    y = groups.spread(leaf(3, 5), onto=leaf(40, 5))
    return groups.relu_with(leaf(3, 5), y, weight, onto=leaf(40, 5))


def many_readers(leaf, place):
    links, groups = place(relation([2, 0, 11, 3], 4)), place(grouping(4, 2, weighted=True))
    x, own = 2 * leaf(4, 3), place(lookup(4, 4))
    relay = GradientRelay(x)
    own.spread(x)  # its result is unused
    y = groups.relu_with(groups.pool(x, "mean"), x) * links.sum(x, scale=leaf(), shift=1.0)
    y = links.sum(x, own=own, scale=leaf(4), onto=y) * own.spread(x) * x
    return y + relay.close()


def matrices(sizes, padding):
    places = [(u, v, n) for n in sizes for u in range(n) for v in range(n)]
    return Matrices(torch.tensor(places + [(0, 0, 0)] * padding, dtype=torch.int32), max(sizes))


def matrix_products(leaf, place):
    return place(matrices([2, 1, 5, 3], padding=3)).multiply(leaf(42, 70), leaf(42, 140)[:, ::2])


def _norm(leaf, x, size, relu, training=True):
    norm = BatchNorm(x.shape[1], relu).to(x.device, x.dtype).train(training)
    weights = {"weight": leaf(x.shape[1]), "bias": leaf(x.shape[1])}
    y = torch.func.functional_call(norm, weights, (x, size))
    return torch.cat([y, *(buffer[None] for buffer in norm.buffers())])


def weighted_norm(leaf, place):
    return _norm(leaf, 3 * leaf(300, 67) + 50, place(torch.randint(4, (300,)).double()), relu=True)


def plain_norm(leaf, place):
    return _norm(leaf, leaf(9, 1), None, relu=False)


def norm_of_one_row(leaf, place):
    return _norm(leaf, leaf(1, 3), None, relu=False)


def evaluated_norm(leaf, place):
    return _norm(leaf, leaf(9, 3), None, relu=True, training=False)


CASES = [
    gine, gin_on_copies, attention, tied_maxima, pooling, no_entries, matrix_products,
    short_and_long_groups, folded_sums, folded_spreads, many_readers,
    weighted_norm, plain_norm, norm_of_one_row, evaluated_norm,
]  # fmt: skip


def run(case, dtype=torch.float64, device="cpu"):
    """The output and the gradients."""
    torch.manual_seed(0)
    leaves = []

    def leaf(*shape):
        leaves.append(torch.randn(shape, dtype=dtype).to(device).requires_grad_())
        return leaves[-1]

    def place(tree):
        def moved(x):
            return (
                x.to(device, dtype if x.is_floating_point() else None) if torch.is_tensor(x) else x
            )

        return trees.mapped(tree, moved)

    out = case(leaf, place)
    grads = torch.autograd.grad(out, leaves, torch.randn(out.shape, dtype=dtype).to(device))
    return [tensor.detach().cpu() for tensor in (out, *grads)]
