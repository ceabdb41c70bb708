import pytest
from pydantic import ValidationError

from ngnn.errors import UserError
from ngnn.settings.reports import ReportSettings

SEARCH = ["policy.hops"]


def add(runs, hops, test, **each):
    runs.add(test, settings={"policy.hops": hops}, each=each)


def means(lines):
    return {line["search_rule"]: float(line["test_mean"]) for line in lines}


def test_each_rule_chooses_on_validation_data_alone(runs, capsys):
    add(runs, 2, [0.1, 0.2], criterion=[1.0, 9.0])
    add(runs, 3, [0.3, 0.5], criterion=[3.0, 3.0])
    add(runs, 4, [1.0, 1.0], criterion=[4.0, 4.0], valid=[1.0, 1.0])
    assert means(runs.report(search=SEARCH)) == pytest.approx({"per_fold": 0.3})
    both = means(runs.report(search=SEARCH, rule="both"))
    assert both == pytest.approx({"per_fold": 0.3, "pooled": 0.4})
    assert "| 30.0 ± 28.3 | 40.0 ± 14.1 |" in runs.text()
    assert "| 3 | policy.hops=2 (1); policy.hops=3 (1) | policy.hops=3 (2) |" in runs.text()
    assert "Pooled: all folds take" in capsys.readouterr().out


@pytest.mark.parametrize(("metric", "expected"), [("accuracy", 0.2), ("mae", 0.1)])
def test_without_a_criterion_the_validation_score_decides(runs, metric, expected):
    for hops, test, valid in [(2, 0.1, 0.4), (3, 0.2, 0.6)]:
        runs.add([test], settings={"policy.hops": hops}, each={"valid": [valid]}, metric=metric)
    assert means(runs.report(search=SEARCH)) == {"per_fold": expected}


def test_an_unfinished_setting_takes_no_part_and_says_so(runs):
    add(runs, 2, [0.1, 0.3], criterion=[5.0, 5.0])
    add(runs, 3, [0.9, None], criterion=[1.0, 1.0])
    assert means(runs.report(search=SEARCH, rule="pooled")) == pytest.approx({"pooled": 0.2})
    assert "search unfinished" in runs.text() and "done: policy.hops=3" in runs.text()


def test_settings_that_were_not_searched_still_make_rows(runs):
    for rate in (0.1, 0.01):
        runs.add([0.5], settings={"policy.hops": 2, "train.lr": rate})
    assert len(runs.report(search=SEARCH)) == 2


def test_a_misspelt_key_is_refused(runs):
    add(runs, 2, [0.1])
    with pytest.raises(UserError, match=r"Did you mean policy\.hops"):
        runs.report(search=["policy.hop"])


@pytest.mark.parametrize("key", ["seed", "split.seed", "dataset.targets", "train.select"])
def test_luck_cannot_be_searched(key):
    with pytest.raises(ValidationError, match="cannot be searched"):
        ReportSettings(search=[key])
