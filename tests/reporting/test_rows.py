from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from ngnn.errors import UserError
from ngnn.files import write_json
from ngnn.reporting.records import Missing
from ngnn.runs import records


def column(lines, name):
    return [line[name] for line in lines]


def test_seeds_and_folds_are_averaged(runs):
    runs.add([0.6, 0.7], seed=0)
    runs.add([0.8, 0.95], seed=1)
    [line] = runs.report()
    assert float(line["test_mean"]) == pytest.approx(np.mean([0.6, 0.7, 0.8, 0.95]))
    assert float(line["test_std"]) == pytest.approx(np.std([0.6, 0.7, 0.8, 0.95], ddof=1))
    assert (line["runs"], line["parameters"], line["epoch_seconds"]) == ("4", "1234", "2.0")


def test_a_key_that_an_older_record_lacks_is_no_difference(runs):
    runs.add([0.6], settings={"train.lr": 0.1})
    runs.add([0.8], settings={"train.lr": 0.01, "gnn.eps": 0.0})
    assert column(runs.report(), "variant") == ["train.lr=0.01", "train.lr=0.1"]


def test_other_settings_get_a_row_that_names_the_difference(runs):
    runs.add([0.6], settings={"train.lr": 0.1, "gnn.width": 8})
    runs.add([0.8], settings={"train.lr": 0.01, "gnn.width": 8})
    assert column(runs.report(), "variant") == ["train.lr=0.01", "train.lr=0.1"]


def test_a_record_from_before_a_key_was_added_keeps_its_row(runs):
    runs.add([0.6], seed=0, settings={})
    runs.add([0.8], seed=1, settings={"train.eval_limit": None})
    assert column(runs.report(), "runs") == ["2"]


@pytest.mark.parametrize("precision", ["float32", "tf32", "bfloat16"])
def test_a_precision_other_than_float32_is_shown_even_if_all_rows_share_it(runs, precision):
    runs.add([0.6], settings={"precision": precision})
    [line] = runs.report()
    assert (precision in line["protocol"]) == (precision != "float32")
    assert (f"in {precision}" in runs.text()) == (precision != "float32")


def test_other_data_gets_its_own_leaderboard(runs):
    runs.add([0.6], dataset={"fingerprint": "a" * 32})
    runs.add([0.8], dataset={"fingerprint": "b" * 32})
    assert column(runs.report(), "dataset") == ["toy (data aaaaaaaa)", "toy (data bbbbbbbb)"]
    assert "Overview" in runs.text()


def test_a_smaller_budget_is_kept_apart(runs):
    runs.add([0.6], seed=0)
    runs.add([0.8], seed=1, budget="quick")
    assert column(runs.report(), "section") == ["Own settings", "Smaller budget: quick"]


def test_a_rerun_counts_once_and_folds_run_apart_come_together(runs):
    runs.add([0.6, 0.7, None], at="first")
    runs.add([None, 0.9, 0.8], at="second")
    [line] = runs.report()
    assert (line["runs"], float(line["test_mean"])) == ("3", pytest.approx(0.7))


def test_one_run_has_no_spread(runs):
    runs.add([0.625])
    assert column(runs.report(), "test_std") == [""]
    assert "| GIN | 62.5 | 50.0 | 1 |" in runs.text()


def test_errors_rank_lowest_first_with_their_unit_and_note(runs):
    dataset = {"unit": "Ha", "note": "rebuilt bonds"}
    runs.add([0.3], "GCN", metric="mae", dataset=dataset)
    runs.add([0.00021], "GIN", metric="mae", dataset=dataset)
    assert column(runs.report(), "method") == ["GIN", "GCN"]
    assert "0.0002100" in runs.text()
    for suffix in ("md", "tex", "html"):
        assert "MAE in Ha, lower is better. Note: rebuilt bonds." in runs.text(suffix)


def test_an_ensemble_has_its_own_row(runs):
    runs.add([0.7], each={"valid_ensemble": [0.4], "test_ensemble": [0.9]})
    found = [(x["method"], x["valid_mean"], x["test_mean"]) for x in runs.report()]
    assert found == [("GIN, ensemble", "0.4", "0.9"), ("GIN", "0.5", "0.7")]


def test_failed_and_missing_runs_are_holes(runs):
    runs.add([0.6], seed=0)
    runs.fail("RuntimeError: loss is nan", seed=1)
    runs.fail("MemoryError", method="GAT")
    expected = Missing("GAT", "toy", "make gat", settings={"gnn.label": "GAT", "seed": 0})
    runs.report([expected, Missing("GCN", "toy", "make gcn"), Missing("GCN", "big", "make big")])
    for text in (
        "| GIN | 60.0 | 50.0 | 1 of 2 |",
        "| GIN | failed at seed 1: RuntimeError: loss is nan |",
        "| GAT | – |  | failed |",
        "| GAT | failed at seed 0: MemoryError | make gat |",
        "| GCN | not run | make gcn |",
        "| GCN | not run | make big |",
    ):
        assert text in runs.text()


def test_a_job_that_was_killed_in_its_first_fold_is_a_hole(runs):
    runs.add([0.5, 0.6])
    killed = runs.add([0.5, 0.6], seed=1) / "result.json"
    manifest = records.content(Path(__file__).parents[1] / "formats/1/run/run.json")
    write_json(killed.with_name("run.json"), manifest | {"job": records.content(killed)})
    killed.unlink()
    runs.report()
    assert "2 of 4" in runs.text() and "| GIN | not finished |" in runs.text()


def test_the_overview_keeps_other_settings_on_other_lines(runs):
    for name, lr in [("a", 0.1), ("b", 0.1), ("c", 0.2)]:
        runs.add([0.5], settings={"train.lr": lr}, dataset={"name": name, "fingerprint": name})
    runs.report()
    assert r"| GIN \[train.lr=0.1\] | 50.0 | 50.0 | – |" in runs.text()


def test_the_overview_marks_a_score_whose_search_is_unfinished(runs):
    for name, deeper in [("a", [0.5, 0.5]), ("b", [0.5, None])]:
        runs.add(
            [0.5, 0.5], settings={"gnn.layers": 2}, dataset={"name": name, "fingerprint": name}
        )
        runs.add(deeper, settings={"gnn.layers": 3}, dataset={"name": name, "fingerprint": name})
    runs.report(search=["gnn.layers"])
    assert "| GIN | 50.0 ± 0.0 | 50.0 ± 0.0 (2, search unfinished) |" in runs.text()


def test_a_scheme_without_a_virtual_node_is_paired_with_the_plain_gnn(runs):
    runs.add([0.5, 0.6], "GIN", {"policy.name": "none", "gnn.virtual_node": False})
    runs.add([0.5, 0.6], "DSS-GNN (none)", {"policy.name": "none", "aggregation.name": "dss"})
    runs.add([0.7, 0.9], "SUN", {"policy.name": "ego", "aggregation.name": "sun"})
    assert [(row["method"], row["against"]) for row in runs.report()[:1]] == [("SUN", "GIN")]


def test_unfinished_folds_are_counted(runs):
    runs.add([0.6, None, None])
    runs.report()
    assert "1 of 3" in runs.text()


def test_a_failure_that_was_made_good_is_no_hole(runs):
    runs.fail("MemoryError", fold=1)
    runs.add([0.6, 0.7], at="again")
    assert column(runs.report(), "holes") == ["0"]


def test_a_broken_record_is_named_and_other_tasks_are_passed_over(runs):
    runs.add([0.6])
    (runs.add([0.7], "GCN", at="torn") / "result.json").write_text('{"runs": [')
    (runs.add([0.7], "GAT", at="other") / "result.json").write_text('{"num_classes": 3}')
    assert column(runs.report(), "method") == ["GIN"]
    assert runs.text().count("Left out") == 1 and "torn" in runs.text()


def test_nothing_to_report_is_an_error(runs):
    with pytest.raises(UserError, match=r"report\.folders"):
        runs.report()
    assert not runs.output.exists()


PLAIN = {"policy.name": "none", "gnn.name": "gin", "split.seed": 1}
NESTED = PLAIN | {"policy.name": "ego"}


def test_the_paired_test_is_scipys_over_the_folds_means(runs):
    plain, nested = np.random.default_rng(0).random((2, 3, 10))
    for seed in range(3):
        runs.add(plain[seed].tolist(), "GIN", PLAIN, seed)
        runs.add(nested[seed].tolist(), "Nested GIN", NESTED, seed)
    [line] = [line for line in runs.report() if line["against"]]
    expected = stats.ttest_rel(nested.mean(axis=0), plain.mean(axis=0))
    assert (line["method"], line["against"]) == ("Nested GIN", "GIN")
    assert float(line["paired_p"]) == pytest.approx(expected.pvalue)
    assert float(line["paired_difference"]) == pytest.approx(nested.mean() - plain.mean())


@pytest.mark.parametrize("change", [{"split.seed": 2}, {"gnn.name": "gcn"}])
def test_other_folds_or_another_base_are_not_paired(runs, change):
    runs.add([0.1, 0.2, 0.4], "GIN", PLAIN)
    runs.add([0.5, 0.9, 0.7], "Nested", NESTED | change)
    assert column(runs.report(), "against") == ["", ""]


@pytest.mark.parametrize(("outer_layers", "partner"), [(0, 2), (1, 3), (3, 4)])
def test_the_plain_partner_is_as_deep_as_inner_and_outer_layers(runs, outer_layers, partner):
    for layers in (2, 3, 4):
        runs.add([0.9 - layers / 10, 0.2], f"GIN {layers}", PLAIN | {"gnn.layers": layers})
    depths = {"gnn.layers": 2, "aggregation.outer_layers": outer_layers}
    runs.add([0.8, 0.9], "Nested GIN", NESTED | depths)
    assert runs.report()[0]["against"] == f"GIN {partner}"


def test_equal_differences_get_no_p_value(runs):
    runs.add([0.1, 0.2, 0.3], "GIN", PLAIN)
    runs.add([0.8, 0.9, 1.0], "Nested GIN", NESTED)
    runs.report()
    assert "| +70.0 ± 0.0 | 3 folds | no spread |" in runs.text()


def test_many_differences_are_cut_to_those_that_tell_rows_apart(runs):
    for value in (1, 2):
        runs.add([value / 10], settings={f"gnn.{key}": value for key in "abcdef"})
    assert column(runs.report(), "variant") == ["gnn.a=2 and 5 more", "gnn.a=1 and 5 more"]
