"""A task of the user's that reads a policy, but builds no model."""

import pytest

from ngnn.config.composer import Composer
from ngnn.errors import UserError
from ngnn.launch.checks import validate


@pytest.fixture
def compose(tmp_path):
    (tmp_path / "task").mkdir()
    (tmp_path / "task/count.yaml").write_text(
        "# @package _global_\ntask: mine.count\nreads: [dataset, policy, output_dir]\n"
    )
    composer = Composer(str(tmp_path))
    return lambda *overrides: validate(*composer.preview(["task=count", *overrides]))


def test_it_gets_the_policys_defaults(compose):
    assert compose("policy=ego").policy.hops == 3


@pytest.mark.parametrize(
    ("typed", "message"),
    [("policy.hops=-2", "policy.hops: Input should be"), ("policy.hopz=2", "mean policy.hops")],
)
def test_a_slip_in_the_policy_is_refused(compose, typed, message):
    with pytest.raises(UserError, match=message):
        compose("policy=ego", typed)
