import math
import re

import numpy as np
import pytest
from scipy.stats import ttest_rel

from ngnn.errors import UserError


def add(runs, name, scores, seeds=None, settings=None, **fields):
    """Add a run for each row of `scores`, which has a column for each fold."""
    settings = {"aggregation.name": name.lower(), "policy.hops": 2} | (settings or {})
    return [
        runs.add(list(folds), name, settings, seed=seed, **fields)
        for seed, folds in zip(seeds or range(len(scores)), scores, strict=True)
    ]


@pytest.mark.parametrize("num_folds", [1, 5])
def test_the_p_value_is_scipys_on_the_seeds_that_both_have(runs, num_folds):
    ours, theirs = np.random.default_rng(0).uniform(0.5, 0.9, (2, 4, num_folds))
    add(runs, "New", ours, seeds=[3, 2, 1, 7])
    add(runs, "SUN", theirs)
    lines = {line["method"]: line for line in runs.report(against="aggregation=sun")}
    one, other = ours[[2, 1, 0]], theirs[1:]
    pairs = (one.mean(0), other.mean(0)) if num_folds > 1 else (one[:, 0], other[:, 0])
    assert float(lines["New"]["paired_p"]) == pytest.approx(ttest_rel(*pairs).pvalue)
    assert float(lines["New"]["paired_difference"]) == pytest.approx((one - other).mean())
    assert (lines["New"]["against"], lines["SUN"]["against"]) == ("SUN", "")
    assert ("5 folds" if num_folds > 1 else "3 seeds") in runs.text()


def test_it_agrees_with_the_test_against_a_plain_gnn(runs):
    add(runs, "Nested", [[0.7, 0.9, 0.8]], settings={"policy.name": "ego"})
    add(
        runs,
        "GIN",
        [[0.6, 0.7, 0.8]],
        settings={"policy.name": "none", "aggregation.name": "nested"},
    )
    usual = runs.report()
    assert usual[0]["paired_p"] and runs.report(against="policy=none") == usual


def test_a_run_id_names_its_whole_row_on_every_data_set(runs):
    for name in ("a", "b"):
        data = {"settings": {"dataset.name": name}, "dataset": {"name": name}}
        add(runs, "New", [[0.7], [0.9]], **data)
        folders = add(runs, "SUN", [[0.6], [0.7]], **data)
    add(runs, "New", [[0.7], [0.9]], dataset={"name": "c"})
    by_id = runs.report(against=folders[1].name)
    assert [line["against"] for line in by_id] == ["SUN", "", "SUN", "", ""]
    assert "because it matches no finished run on this data set" in runs.text()
    assert by_id == runs.report(against="aggregation=sun +policy.hops=2 seed=0")


@pytest.mark.parametrize(
    ("scores", "options", "reason"),
    [
        ([[0.7]], {}, "only one common seed and fold"),
        ([[0.7], [math.nan]], {}, "only one common seed and fold"),
        ([[0.7], [0.9]], {"seeds": [5, 6]}, "no common seed and fold"),
        ([[0.7], [0.9]], {"settings": {"split.seed": 1}}, "split.seed=1 against null"),
        ([[0.7], [0.9]], {"settings": {"train.eval_limit": 9}}, "train.eval_limit=9"),
        ([[0.7], [0.8]], {}, "the same in every pair"),
        ([], {}, "it has no finished run"),
    ],
)
def test_the_report_says_why_there_is_no_test(runs, scores, options, reason):
    add(runs, "SUN", [[0.6], [0.7]])
    if not add(runs, "New", scores, **options):
        runs.fail("out of memory", "New")
    assert not any(line["paired_p"] for line in runs.report(against="aggregation=sun"))
    assert re.search(f"New is not tested, because .*{reason}", runs.text())


@pytest.mark.parametrize(
    ("against", "message"),
    [
        ("0123456789ab", r"no finished run.*SUN \(run \w{12}\)"),
        ("aggregation=snu", "no finished run"),
        ("policy.hops=2", "matches 2 rows"),
        ("aggregation=sun,new", "one value for each key"),
        ("aggregation=sun [", "cannot be read"),
    ],
)
def test_a_reference_that_is_not_one_row_is_refused(runs, against, message):
    add(runs, "SUN", [[0.6]])
    add(runs, "New", [[0.7]])
    with pytest.raises(UserError, match=message):
        runs.report(against=against)
    assert not (runs.output / "report.md").exists()


def test_the_command_line_needs_no_inner_quotes(runs, ngnn):
    add(runs, "New", [[0.7], [0.9]])
    add(runs, "SUN", [[0.6]], run_id="1234567e8901")
    for against in ("1234567e8901", "aggregation=sun policy.hops=2", "[aggregation=sun]"):
        folders = f"report.folders=[{runs.folder}]"
        code, output = ngnn("task=report", folders, f"report.against={against}")
        assert code == 0 and "Against SUN" in output, output
