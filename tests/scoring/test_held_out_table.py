import csv

import numpy as np
import pytest
from sklearn.metrics import mean_absolute_error, roc_auc_score

from ngnn.errors import UserError
from ngnn.runs.folder import RunFolder
from tests.training import toy


def rows_of(folder):
    with (folder / "held_out.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def cells(rows, ending):
    [name] = [name for name in rows[0] if name.endswith(ending)]
    return [row[name] for row in rows]


def test_each_graph_is_tested_once_and_the_rows_give_the_folds_scores(tmp_path):
    data = toy.write_graphs(tmp_path / "graphs.g6")
    record = toy.train(data, tmp_path, "dataset.positive=dense", "dataset.metric=rocauc")
    rows = rows_of(tmp_path)
    assert [row["row"] for row in rows] == [str(number) for number in range(1, 52)]
    assert cells(rows, "_measured") == [("sparse", "dense")[i % 2] for i in range(51)]
    assert {row["part"] for row in rows} == {"test"}
    for run in record.runs:
        own = [row for row in rows if row["fold"] == str(run.fold)]
        truth, probability = np.array(cells(own, "_measured")), np.double(cells(own, "_p_dense"))
        assert roc_auc_score(truth == "dense", probability) == pytest.approx(run.test)
        assert cells(own, "_predicted") == ["dense" if p > 0.5 else "sparse" for p in probability]


def test_one_fold_names_every_part_and_keeps_answers_that_need_no_data(tmp_path):
    data = toy.write_graphs(tmp_path / "graphs.g6", toy.edge_count)
    [run] = toy.train(data, tmp_path, "split.only=1", "train.ensemble_every=2").runs
    rows = rows_of(tmp_path)
    for part, score in (("valid", run.valid), ("test", run.test)):
        own = [row for row in rows if row["part"] == part]
        pairs = np.double([cells(own, "_measured"), cells(own, "_predicted")])
        assert mean_absolute_error(*pairs) == pytest.approx(score, abs=1e-4)
    assert cells([row for row in rows if row["part"] == "train"], "_predicted") == [""] * 17

    data.unlink()
    kept = RunFolder(tmp_path).held_out()[1]
    error = np.abs(kept.ensemble[0] - kept.y[:, 0])
    assert error[kept.test].mean() == pytest.approx(run.test_ensemble)
    (tmp_path / "fold-1/held_out.npz").write_bytes(b"PK\3\4")
    with pytest.raises(UserError, match="damaged"):
        RunFolder(tmp_path).held_out()
