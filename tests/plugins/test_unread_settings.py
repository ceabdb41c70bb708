"""A setting that a user's part never reads is refused, and reports show those that it does."""

from types import SimpleNamespace

import pytest
from torch import nn

from ngnn.config.model_builder import ModelBuilder
from ngnn.errors import UserError
from ngnn.launch.checks import compose
from ngnn.nn import DSS, Conv, Encoder, Nested, Scheme
from ngnn.ops import State
from ngnn.reporting import recipes
from ngnn.runs import identity


class Small(Scheme):
    class Settings(Scheme.Settings):
        gain: float = 1.0
        spare: float = 1.0

    def __init__(self, inputs, gnn, num_outputs, **settings):
        super().__init__(**settings)
        self.encoder, self.depth, self.gnn = Encoder(inputs), 1, gnn.but(residual=False)
        self.conv = gnn.conv(self.encoder.out_channels, gnn.width, inputs.edges)
        self.head = nn.Linear(gnn.width, num_outputs)

    def states(self, bag):
        x = self.conv(self.encoder(bag), bag.block(0)) * self.settings.gain
        return [State(x.relu() if self.gnn.residual else x, bag.grid)]


class Late(Small):
    def states(self, bag):
        ((x, rows),) = super().states(bag)
        return [State(nn.functional.dropout(x, self.gnn.dropout) if self.training else x, rows)]


class Dumping(Small):
    def __init__(self, inputs, gnn, num_outputs, **settings):
        super().__init__(inputs, gnn, num_outputs, **settings)
        self.options, self.spare = dict(gnn), settings.get("spare")


class Counting(Scheme):
    def __init__(self, inputs, gnn, num_outputs, spare=1):
        super().__init__()
        self.depth, self.head = 0, nn.Linear(1, num_outputs)

    def states(self, bag):
        return [State(bag.features.values.new_ones(len(bag.by_features.index), 1), bag.grid)]


class Summing(Nested):
    def combine(self, subgraphs, batch):
        return batch.by_graph.pool(subgraphs, "sum")


class Twin(DSS):
    pass


class Layer(Conv):
    class Settings(Conv.Settings):
        gain: float = 1.0
        spare: float = 1.0

    def __init__(self, in_channels, out_channels, edges, **settings):
        super().__init__(**settings)
        self.map = nn.Linear(in_channels, out_channels)

    def forward(self, x, block):
        return self.map(x) * self.settings.gain


class Swallowing(nn.Linear):
    def __init__(self, in_channels, out_channels, bias=True, **others):
        super().__init__(in_channels, out_channels, bias)

    def forward(self, x, edge_index):
        return super().forward(x)


def config_of(part, *lines):
    axis = "aggregation" if issubclass(part, Scheme) else "gnn"
    return compose([f"{axis}._target_={__name__}.{part.__name__}", *lines])


@pytest.mark.parametrize(
    ("part", "read", "unread"),
    [
        (
            Small,
            "gnn.width=5 gnn.train_eps=true encoder.unit_sum=true aggregation.gain=2",
            "gnn.dropout=0.5 gnn.virtual_node=true gnn.residual=true aggregation.spare=2 "
            "encoder.distance_width=3",
        ),
        (Late, "gnn.dropout=0.5", "gnn.layers=2"),
        (Dumping, "gnn.dropout=0.5 aggregation.spare=2", "encoder.distance_width=3"),
        (Counting, "policy.hops=1", "encoder.width=4 gnn.train_eps=true aggregation.spare=2"),
        (Summing, "gnn.dropout=0.5 aggregation.subgraph_pool=max", "aggregation.graph_pool=max"),
        (Layer, "gnn.gain=2 gnn.dropout=0.5", "gnn.spare=2"),
        (Swallowing, "gnn.bias=false", "gnn.heads=2"),
    ],
)
def test_only_what_is_never_read_is_refused(part, read, unread):
    with pytest.raises(UserError) as refusal:
        config_of(part, *read.split(), *unread.split())
    assert [line.split()[0] for line in str(refusal.value).splitlines()] == unread.split()


def test_what_is_observed_of_a_subclass_is_what_its_parent_declares():
    unused = ModelBuilder(config_of(Twin)).unused()
    observed = {key for key, reason in unused.items() if "never reads" in reason}
    declared = {f"gnn.{key}" for key in DSS.ignores - {"first_width", "triple_type"}}
    assert observed == {*declared, "encoder.distance_width"}


def test_only_a_setting_that_is_read_makes_another_run():
    def run_ids(part):
        config = config_of(part)  # a recipe's settings are not refused, as typed ones are
        gnns = [config.gnn.model_copy(update={"dropout": p}) for p in (0.1, 0.2)]
        return {identity.run_id(config.model_copy(update={"gnn": gnn}), "") for gnn in gnns}

    assert (len(run_ids(Small)), len(run_ids(Late))) == (1, 2)


def test_a_plug_ins_changes_to_a_recipe_are_listed():
    experiment, changes = "ngnn/tu", ["gnn.layers=7", "gnn.width=5", "train.epochs=3"]
    lines = f"experiment={experiment}", "dataset=mutag", "gnn.name=own", *changes
    config = config_of(Layer, *lines)
    job = SimpleNamespace(
        settings=identity.settings(config), defaults=ModelBuilder(config).defaults
    )
    found = recipes.departures(job, recipes.own_recipe(job.settings, experiment, []))
    assert sorted(found) == sorted(["gnn=own", *changes])
