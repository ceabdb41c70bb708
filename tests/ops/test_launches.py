"""A recorded step launches few kernels, as `scripts/launches.py` counts them without a GPU."""

import numpy as np
import pytest
import torch

pytest.importorskip("triton")

from ngnn import bags, nn
from ngnn.batch import trees
from ngnn.batch.collation import Collator, Plan
from ngnn.batch.feeding import Padder
from ngnn.ops import forms, hubs, triton
from scripts import launches
from scripts.benchmark import CASES
from scripts.launch_counter import LaunchCounter
from scripts.measure import setup_of
from tests.helpers import assorted, batcher, flat, make
from tests.ops.indices import relation

MOST = {"mutag": 190, "ds": 190, "dss": 300, "hymn": 450, "sun": 1000}


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(forms, "KERNELS", {"cpu": triton})


@pytest.mark.slow
@pytest.mark.data
@pytest.mark.parametrize("name", MOST)
def test_a_benchmark_case(name, data_dir):
    counter = launches.count_case(CASES[name], [f"data_dir={data_dir}"])
    assert counter.launches.total() <= MOST[name]


@pytest.mark.parametrize("name", MOST)
def test_the_same_model_on_a_few_molecules(name, tmp_path):
    rows = (f"{'C' * size}{end},{size}.5\n" for size in range(1, 8) for end in ("O", "N", "=O"))
    (path := tmp_path / "molecules.csv").write_text("smiles,y\n" + "".join(rows))
    table = "dataset=smiles", f"dataset.path={path}", "dataset.targets=[y]"
    overrides = [*CASES[name].overrides.split(), *table]
    counter = launches.count(setup_of([*overrides, "device=cpu"], None, tmp_path))
    assert MOST[name] / 2 < counter.launches.total() <= MOST[name]
    assert counter.launches["triton collate"] == 1


def test_views_are_free_and_a_long_sort_takes_many_launches():
    x, keys = torch.ones(4, 8), torch.zeros(5000, dtype=torch.int32)
    with LaunchCounter() as counter:
        (x.T[1:] * 2).new_empty(3)
        keys.sort()
    assert counter.launches == {"mul": 1, "sort": 12}
    assert counter.bytes["mul"] == 2 * 7 * 4 * 4


@pytest.mark.parametrize(("bound", "chunked"), [(None, True), (1100, True), (hubs.HUB, False)])
def test_the_bound_decides_the_launches_but_not_the_sum(as_on_a_gpu, bound, chunked):
    links, x = relation([2, 1100], 3), torch.randn(3, 2, dtype=torch.float64)
    if bound:
        hubs.bound_groups(links.target.ptr, bound)
    with LaunchCounter() as counter, counter.skipping_triton():
        links.sum(x)
    assert counter.launches["triton chunks"] == chunked
    if not torch.cuda.is_available():  # which has no interpreter
        expected = x.new_zeros(2, 2).index_add(0, links.target.index, x[links.source.index])
        torch.testing.assert_close(links.sum(x), expected)


def _sun_batcher():
    graphs, policy = flat(assorted()), bags.EgoPlus(2)
    return batcher(make(nn.SUN, graphs, policy, {"conv": nn.GINE, "layers": 1}), graphs, policy)


def test_the_packs_bound_is_the_longest_group_of_any_graph(as_on_a_gpu, monkeypatch):
    packs = _sun_batcher().packed(ids := np.arange(7), None).packs
    monkeypatch.setattr(forms, "KERNELS", {})
    collator = Collator(Plan(packs, packs.totals(ids[None])[0] + 50, padded=True))
    tensors = trees.tensors(collator.load(*packs.locate(ids)))
    bounded = [ptr for ptr in tensors if hasattr(ptr, "longest_group")]
    assert len(bounded) > 10
    assert [ptr.longest_group for ptr in bounded] == [ptr.diff().max() for ptr in bounded]


def test_no_inverse_of_a_padded_batch_holds_padding(as_on_a_gpu):
    def groupings(bag):
        links = bag.block(0).neighbours
        return links.source, links.edge, bag.grid.by_node, bag.features.categories.source

    batches, ids = _sun_batcher(), np.arange(3)
    padded = next(Padder(batches, 7).batches([(ids, 0)], 0))
    for found, real in zip(groupings(padded), groupings(batches.batch(ids, True)), strict=True):
        assert len(found.index) > len(real.index)
        counts = torch.bincount(real.index, minlength=found.num_groups)
        assert found.ptr.diff().tolist() == counts.tolist()
        assert torch.equal(found.order[: len(real.index)], real.index.argsort(stable=True).int())
