import pytest

from ngnn.errors import UserError
from ngnn.launch.checks import compose
from ngnn.runs import identity


@pytest.mark.parametrize(
    ("model", "nothing", "something"),
    [
        ("aggregation=dss", "gnn.dropout=0", "gnn.dropout=0.5"),
        ("aggregation=dss", "gnn.virtual_node=false", "gnn.after=[]"),
        ("policy=edge_deleted", "policy.distances=[]", "policy.distances=[spd]"),
        ("policy=none", "policy.max_per_hop=null", "policy.hops=0"),
        ("policy=none", "policy.sample=1", "policy.sample=0.5"),
    ],
)
def test_an_ignored_setting_is_refused_only_if_it_asks_for_something(model, nothing, something):
    assert identity.run_id(compose([model, nothing]), "") == identity.run_id(compose([model]), "")
    with pytest.raises(UserError, match="no effect"):
        compose([model, something])
