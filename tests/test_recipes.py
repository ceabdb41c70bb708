"""The shipped experiments, against the sizes and behaviour of the authors' models."""

from pathlib import Path

import pytest

from ngnn.config.composer import Composer
from ngnn.config.model_builder import ModelBuilder
from ngnn.data.graphs import Columns, Summary
from ngnn.launch.checks import compose
from ngnn.runs import records

RECIPES = [
    name for name in Composer().options("experiment") if not name.startswith(("common/", "brec/"))
]

# Under heavy dropout, a dozen steps on six graphs are mostly noise. DropGNN's epochs are long.
OWN_PACE = {
    "link/seal": "dataset=ns train.limit=50 train.lr=1e-3",
    "ngnn/exp": "train.limit=100",
    "ngnn/molhiv": "train.limit=16 train.batch_size=4",
    "tu/drop_gnn": "train.batches_per_epoch=1",
}

# The node and edge features of each data set as the authors' code had them.
ZINC = Columns((21,)), Columns((4,))
ZINC_WITH_30_ATOMS = Columns((30,)), Columns((4,))
MUTAG = Columns((7,)), Columns()
EXP = Columns((2,)), Columns()
QM9 = Columns((5,), 8), Columns((), 5)
OGB = Columns((119, 4, 12, 12, 10, 6, 6, 2, 2)), Columns((5, 6, 2))


def configure(line):
    return compose(f"experiment={line}".split())


def count_parameters(line, features, outputs=1):
    summary = Summary(*features, mean_nodes=20, max_degree=4, mean_degree=2, std_degree=1)
    model = ModelBuilder(configure(line)).model(summary, outputs)
    return sum(weight.numel() for weight in model.parameters() if weight.requires_grad)


def train(ngnn, line):
    code, output = ngnn("output_dir=run", "split.only=0", *f"experiment={line}".split())
    assert code == 0, output
    [run] = records.read(Path("run") / records.RESULT_FILE).runs
    return run


@pytest.mark.parametrize(
    ("line", "features", "outputs", "expected"),
    [
        ("zinc100k/ds", ZINC, 1, 95_621),
        ("zinc100k/dss", ZINC, 1, 80_457),
        ("zinc500k/ds", ZINC, 1, 404_615),
        ("zinc500k/dss", ZINC, 1, 444_557),
        ("zinc500k/nested", ZINC, 1, 240_263),
        ("zinc500k/sun", ZINC, 1, 525_913),
        ("zinc500k/dss", ZINC_WITH_30_ATOMS, 1, 445_709),
        ("zinc500k/sun", ZINC_WITH_30_ATOMS, 1, 526_489),
        ("ngnn/tu gnn=gcn", MUTAG, 2, 15_890),
        ("ngnn/exp", EXP, 64, 70_912),
        ("ngnn/qm9", QM9, 1, 1_945_049),
        ("ngnn/molhiv", OGB, 1, 4_366_207),
        ("ngnn/molpcba", OGB, 128, 2_945_832),
    ],
)
def test_a_model_has_the_size_of_its_authors(line, features, outputs, expected):
    assert count_parameters(line, features, outputs) == expected


def test_sswl_plus_has_the_size_of_its_authors_up_to_one_weight():
    unreachable_row = 96
    ours = count_parameters("zinc500k/sswl_plus", (Columns((30,)), Columns((5,))))
    assert ours - unreachable_row == pytest.approx(386_900, abs=1)


@pytest.mark.parametrize(
    ("line", "budget"),
    [
        ("zinc100k/plain", 100_000),
        ("zinc100k/plain gnn=gcn", 100_000),
        ("zinc100k/plain gnn=pna", 100_000),
        ("zinc500k/plain gnn=pna", 500_000),
        ("zinc500k/gnn_ak", 500_000),
        ("zinc500k/gnn_ak_ctx", 500_000),
        ("zinc500k/gnn_ak_plus", 500_000),
    ],
)
def test_a_width_that_was_not_published_fills_the_budget(line, budget):
    assert 0.9 * budget < count_parameters(line, ZINC) <= budget


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_survives_a_switch_of_every_group(recipe):
    others = "dataset=proteins optimizer=sgd schedule=cosine"
    for model, method in {
        "policy=none gnn=gcn aggregation=nested": "GCN",
        "policy=edge_deleted gnn=sage aggregation=dss": "DSS-GNN (ED)",
        "policy=ego gnn=gine aggregation=gnn_ak": "GNN-AK",
    }.items():
        assert ModelBuilder(configure(f"{recipe} {others} {model}")).method.startswith(method)


@pytest.mark.parametrize(
    ("line", "layers", "dropout", "pool"),
    [
        ("ngnn/molhiv", 6, 0.65, "mean"),
        ("ngnn/molpcba", 4, 0.35, "centre"),
        ("ngnn/molhiv policy=none", 5, 0.5, "mean"),
        ("ngnn/molpcba policy=none", 5, 0.5, "mean"),
        ("ngnn/qm9 policy=none", 3, 0, "mean"),
        ("ngnn/qm9 gnn=k123", 3, 0, "mean"),
    ],
)
def test_a_variant_has_its_own_depth_dropout_and_pooling(line, layers, dropout, pool):
    config = configure(line)
    assert (config.gnn.layers, config.gnn.dropout) == (layers, dropout)
    assert config.aggregation.subgraph_pool == pool


@pytest.mark.data
@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        *RECIPES,
        *(f"ngnn/qm9 gnn={gnn}" for gnn in ("k12", "k13", "k123")),
        *(f"ngnn/{name} policy=none" for name in ("qm9", "molhiv", "molpcba")),
        *(f"zinc100k/plain gnn={gnn}" for gnn in ("gcn", "pna")),
        "exp/ds dataset=cexp",
        "molhiv/ds dataset=moltox21 gnn=gcn",
    ],
)
def test_the_loss_falls_on_real_data(ngnn, data_dir, line):
    # Sharing would first find the copy classes of the whole data set.
    short = "train.epochs=12 train.limit=6 train.eval_limit=2 engine.share=false"
    short += " " + OWN_PACE.get(line.split()[0], "")
    loss = train(ngnn, f"{line} {short} data_dir={data_dir}").train_loss
    assert sum(loss[-4:]) < sum(loss[:4])


@pytest.mark.data
@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "lowest", "highest"),
    [
        ("sr25/ds", 1, 1),
        ("sr25/ds policy=node_marked", 0, 2 / 15),
        ("ngnn/exp train.epochs=40", 0.99, 1),
        ("ngnn/exp train.epochs=40 policy=none", 0.5, 0.5),
    ],
)
def test_training_reaches_what_theory_allows(ngnn, data_dir, line, lowest, highest):
    assert lowest <= train(ngnn, f"{line} data_dir={data_dir}").test <= highest
