"""A checkpoint finds its weights by name and shape. A new model adds a line to weights.json."""

import json
from pathlib import Path

import pytest

from ngnn.config.composer import Composer
from ngnn.config.model_builder import ModelBuilder
from ngnn.data.graphs import Columns, Summary
from ngnn.launch.checks import compose

STORED = {
    line: shapes
    for file in sorted(Path(__file__).parent.glob("*/weights*.json"))
    for line, shapes in json.loads(file.read_bytes()).items()
}
SUMMARY = Summary(
    Columns((3,), 2), Columns((2,)), mean_nodes=5, max_degree=4, mean_degree=2, std_degree=1
)


def weights(line):
    model = ModelBuilder(compose([*line.split(), "gnn.layers=2"])).model(SUMMARY, 1)
    return {name: list(weight.shape) for name, weight in model.state_dict().items()}


@pytest.mark.parametrize("line", STORED)
def test_the_weights_keep_their_names_and_shapes(line):
    assert weights(line) == STORED[line]


@pytest.mark.parametrize("group", ["gnn", "aggregation"])
def test_every_option_is_stored(group):
    options = {f"{group}={option}" for option in Composer().options(group)}
    assert options - {"gnn=auto"} <= {word for line in STORED for word in line.split()}
