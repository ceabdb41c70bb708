import numpy as np
import pytest

from ngnn.config.model_builder import ModelBuilder
from ngnn.data.graphs import Columns, Summary
from ngnn.errors import UserError
from ngnn.launch.checks import compose
from ngnn.runs import identity
from tests.training import toy

ZINC = Summary(Columns((21,)), Columns((4,)), 20, 4, 2, 1)


def fitted(budget):
    config = compose(["experiment=zinc500k/gin_plus", "gnn.layers=12", f"gnn.parameters={budget}"])
    return ModelBuilder(config).fitted(ZINC, 1).config


@pytest.mark.parametrize(("budget", "width"), [(477_241, 80), (477_240, 79)])
def test_the_width_is_the_largest_that_fits_and_the_encoder_follows(budget, width):
    config = fitted(budget)
    assert (config.gnn.width, config.encoder.width) == (width, width)


def test_a_budget_that_nothing_fits_is_refused():
    with pytest.raises(UserError, match="the narrowest such model has"):
        fitted(1000)


def test_an_encoder_that_follows_makes_another_run_than_one_that_stays():
    lines = ["encoder.width=64", "encoder.width=32", "encoder.width=null"]
    ids = {identity.run_id(compose(["gnn.parameters=9000", line]), "") for line in lines}
    assert len(ids) == 3


def test_a_stored_run_holds_its_width_and_predicts_with_it(tmp_path):
    graphs, run = toy.write_graphs(tmp_path / "graphs.g6"), tmp_path / "run"
    changes = "gnn.width=", "policy.hops=", "aggregation=hymn", "train.epochs=1", "split.only=0"
    record = toy.train(graphs, run, *changes, "gnn.parameters=2000")
    width = record.config["gnn"]["width"]
    wider = toy.train(graphs, tmp_path / "wider", *changes, f"gnn.width={width + 1}")
    assert record.num_parameters <= record.settings["gnn.parameters"] < wider.num_parameters
    inputs = f"checkpoint={run}", f"dataset.path={graphs}", f"output_dir={tmp_path / 'new'}"
    toy.run("task=predict", "device=cpu", *inputs, "predict.embeddings=[node]")
    nodes = np.load(tmp_path / "new/embeddings.npz")["node"]
    assert nodes.shape == (sum(map(len, toy.graphs())), width)
