import re
from pathlib import Path

import numpy as np
import pytest

from ngnn.data.tabular.labels import known_cells
from ngnn.data.tabular.text import Column
from ngnn.errors import UserError

CHEMBL = """\
smiles;Standard Relation;Standard Value;Standard Units;pChEMBL Value;active
CCO;'>';10000;nM;;0
CCN;'=';18;ug.mL-1;;1
CCC;'=';2.5;nM;8.6;1
CCF;'<=';0.5;nM;;1
CCCl;'=';40;nM;7.4;0
"""


@pytest.fixture
def table(load, tmp_path):
    def table(text, targets="y", **settings):
        (tmp_path / "mine.csv").write_text(text, encoding="utf-8")
        return load("smiles", path=tmp_path / "mine.csv", targets=targets, **settings)

    return table


def rows(cells, header="y"):
    lines = [f"{'C' * size},{cell}" for size, cell in enumerate(cells.split(), 1)]
    return "\n".join([f"smiles,{header}", *lines])


@pytest.mark.parametrize(
    ("cells", "settings", "positive", "y"),
    [
        ("active inactive inactive", {}, "active", [1, 0, 0]),
        ("active inactive active", {}, "inactive", [0, 1, 0]),
        ("active inactive", {}, "active", [1, 0]),
        ("YES yes zero", {}, "YES", [1, 1, 0]),
        ("TRUE true False", {}, "TRUE", [1, 1, 0]),
        ("1 1.0 2", {}, "1", [1, 1, 0]),
        ("1 1 -1", {}, "1", [1, 1, 0]),
        ("1 0 0", {"positive": 0}, "0", [0, 1, 1]),
        ("active inactive active", {"positive": "Active"}, "active", [1, 0, 1]),
        ("0 ND 1 nt None 0", {}, "1", [0, np.nan, 1, np.nan, np.nan, 0]),
        ("a ND b nt #N/A b", {"missing": ["nd", "NT"]}, "a", [1, np.nan, 0, np.nan, np.nan, 0]),
        ("a b Inconclusive b", {"missing": "inconclusive"}, "a", [1, 0, np.nan, 0]),
        ("0 1 -999.0", {"missing": [-999]}, "1", [0, 1, np.nan]),
    ],
)
def test_the_positive_class_is_last(table, cells, settings, positive, y):
    dataset = table(rows(cells), **settings)
    assert (dataset.targets[0].classes[-1], dataset.metric) == (positive, "rocauc")
    np.testing.assert_equal(dataset.y.ravel(), y)


def test_each_column_has_its_own_positive_class(table):
    text = rows("on,high off,low off,high", "a,b")
    for names, expected in [([], ["on", "low"]), (["off", "high"], ["off", "high"])]:
        targets = table(text, ["a", "b"], positive=names).targets
        assert [target.classes[-1] for target in targets] == expected
    with pytest.raises(UserError, match="on is no class of 'b', which has high and low"):
        table(text, ["a", "b"], positive="on")


def test_the_log_counts_the_classes_and_names_the_positive_one(table, caplog):
    caplog.set_level("INFO")
    table(rows("active inactive inactive ND"), missing="ND")
    assert "(inactive: 2, active: 1), positive class 'active', 1 of 4 missing" in caplog.text


def test_a_few_whole_numbers_are_not_guessed_at(table):
    text = rows("10 2.0 2 7")
    with pytest.raises(UserError, match=r"2, 7, 10, .*dataset\.label_kind=classes"):
        table(text)
    assert table(text, label_kind="classes").targets[0].classes == ("2", "7", "10")
    assert table(text, label_kind="values").y.ravel().tolist() == [10, 2, 2, 7]
    assert table(rows(" ".join(map(str, range(11))))).metric == "mae"


def test_bounds_are_kept_with_their_sides(table):
    for _ in ("read", "cached"):
        dataset = table(rows("3.2 >10 >=10 ≤0.1 NA"))
        assert dataset.y[:4, 0].tolist() == [3.2, 10, 10, 0.1]
        assert dataset.bounds.ravel().tolist() == [0, 1, 1, -1, 0]
    assert dataset.fingerprint != table(rows("3.2 10 10 0.1 NA")).fingerprint
    assert table(CHEMBL, "Standard Value", unit="nM").bounds.ravel().tolist() == [1, 0, 0, -1, 0]


def test_classes_and_values_go_together(table):
    text = rows(">1,on,3 2,,1 ,off,2 3,off,3", "a,b,c")
    dataset = table(text, ["a", "b", "c"], label_kind=["auto", "auto", "values"], positive="off")
    assert [target.classes for target in dataset.targets] == [(), ("on", "off"), ()]
    assert (dataset.metric, dataset.bounds.sum()) == ("relative_error", 1)
    np.testing.assert_equal(dataset.y.T, [[1, 2, np.nan, 3], [0, np.nan, 1, 1], [3, 1, 2, 3]])


@pytest.mark.parametrize(
    ("header", "targets", "sure"),
    [
        ("relation,pIC50,id", ["pIC50"], True),
        ("pIC50 relation,pIC50,IC50", ["pIC50"], True),
        ("Ki_qualifier,log Ki,id", ["log Ki"], False),
        ("Standard Relation,Standard Value (nM),MW", ["Standard Value (nM)"], True),
        ("IC50 sign,IC50,id", ["IC50"], True),
        ("Relation (Ki),Ki,id", ["Ki"], False),
        ("IC50 relation,value,id", ["value"], False),
        ("KiPrefix,logP,Ki", ["logP"], False),
        ("Ki relation,pKi,id", ["pKi"], False),
        ("Ki relation,Ki (nM),id", ["Ki (nM)"], True),
        ("Ki relation,Ki (-log M),Ki (nM)", ["Ki (-log M)"], False),
        ("relation,pIC50,IC50 (nM)", ["pIC50"], False),
        ("relation,IC50,MW", ["IC50", "MW"], False),
        ("Standard Relation,pIC50,id", ["pIC50"], False),
        ("Standard Relation,MW,Standard Value", ["MW"], False),
    ],
)
def test_a_relation_that_may_describe_another_column_is_not_guessed_at(
    table, header, targets, sure
):
    text = rows(">,5.5,1.5 =,6.5,2.5 =,7.5,3.5", header)
    if sure:
        assert table(text, targets).bounds.ravel().tolist() == [1, 0, 0]
        return
    with pytest.raises(UserError, match=r"line 2: .*dataset\.bounds to as_written, reversed"):
        table(text, targets)
    sides = [table(text, targets, bounds=way).bounds[0, 0] for way in ("as_written", "reversed")]
    assert sides == [1, -1]


def test_mixed_units_stop_with_their_counts(table):
    with pytest.raises(UserError, match=r"'nM': 4, 'ug.mL-1': 1"):
        table(CHEMBL, "Standard Value")
    with pytest.raises(UserError, match="different units"):  # not two classes
        table("\n".join(CHEMBL.splitlines()[:3]), "Standard Value")
    with pytest.raises(UserError, match="no value of 'Standard Value' is in that unit"):
        table(CHEMBL, "Standard Value", unit="mM")


def test_the_ways_on_from_bounds_and_mixed_units(table):
    kept = table(CHEMBL, "Standard Value", bounds="missing", unit="nM")
    np.testing.assert_equal(kept.y.ravel(), [np.nan, np.nan, 2.5, np.nan, 40])
    taken = table(CHEMBL, "Standard Value", bounds="exact", unit="any")
    assert taken.y.ravel().tolist() == [10000, 18, 2.5, 0.5, 40]
    assert table(rows("3.2 >10 <-1"), bounds="exact").y.ravel().tolist() == [3.2, 10, -1]
    assert table(rows(">10 <10 <10"), label_kind="classes").targets[0].classes == ("<10", ">10")


def test_reversed_turns_every_relation_that_does_not_name_its_target(table):
    text = rows(">,5.5,1.5 =,6.5,2.5", "relation,activity,id")
    assert table(text, "activity", bounds="reversed").bounds[0].tolist() == [-1]
    text = rows(">,5.5,1.5 =,6.5,2.5", "Ki relation,Ki,pKi")
    assert table(text, ["Ki", "pKi"], bounds="reversed").bounds[0].tolist() == [1, -1]


def test_relations_and_units_apply_only_to_what_they_describe(table):
    assert np.nansum(table(CHEMBL, "pChEMBL Value").y) == 16
    assert table(CHEMBL, "active").y.sum() == 3
    text = rows("1.5,>,µM,2.5 2.5,=,uM,3.5", "pKi,Ki_qualifier,Ki units,logP")
    assert table(text, "logP").y.sum() == 6


@pytest.mark.parametrize("target", ["skin flux", "kinetic solubility"])
def test_letters_within_a_word_do_not_name_a_target(table, target):
    text = rows("1.5,>,nM,7 2.5,=,uM,8", f"{target},Ki relation,Ki units,Ki")
    for settings in ({}, {"unit": "nM"}):
        dataset = table(text, target, **settings)
        assert (dataset.y.ravel().tolist(), dataset.bounds) == ([1.5, 2.5], None)
    assert table(rows("1.5,nM 2.5,uM", f"{target},Ki units"), target, unit="nM").y.sum() == 4


def test_letter_case_tells_units_apart(table):
    text = rows("1.5,mPa 2.5,MPa 3.5,mPa", "y,unit")
    with pytest.raises(UserError, match=r"different units \('mPa': 2, 'MPa': 1"):
        table(text)
    np.testing.assert_equal(table(text, unit="MPa").y.ravel(), [np.nan, 2.5, np.nan])
    assert table(rows("1.5,µM 2.5,uM 3.5,μM", "y,unit")).y.sum() == 7.5


def test_a_unit_drops_the_labels_of_no_other_target(table):
    cells, targets = "1.5,nM,0.5 2.5,uM,0.25", ["Kd", "logD"]
    with pytest.raises(UserError, match="called 'TARGET units'"):
        table(rows(cells, "Kd,units,logD"), targets, unit="nM")
    dataset = table(rows(cells, "Kd,Kd units,logD"), targets, unit="nM")
    np.testing.assert_equal(dataset.y, [[1.5, 0.5], [np.nan, 0.25]])
    with pytest.raises(UserError, match="rename that column to 'Kd units'"):
        table(rows(cells, "Kd,Result unit,logD"), "Kd")


def test_a_relation_in_words_is_not_taken_for_an_equals_sign(table):
    with pytest.raises(UserError, match="line 3: 'gt' in column 'y relation'"):
        table(rows("1.5,= 2.5,gt", "y,y relation"))
    text = rows("1.5,Ann,= 2.5,Bo,>", "y,operator,y sign")
    assert table(text).bounds.ravel().tolist() == [0, 1]


@pytest.mark.parametrize("cells", ["none low high", "AF EU NA SA", "none + ++ -"])
def test_words_for_missing_values_may_be_classes(table, cells):
    dataset = table(rows(cells))
    assert [dataset.targets[0].classes[int(y)] for y in dataset.y.ravel()] == cells.split()


@pytest.mark.parametrize(
    "cells", ["hit miss ND", "yes no None", "toxic nontoxic none", "toxic none", "a b c ?"]
)
def test_a_word_that_may_be_a_class_or_a_gap_is_asked_about(table, cells):
    *classes, word = cells.split()
    with pytest.raises(UserError, match=re.escape(f"dataset.missing=['{word}']")):
        table(rows(cells))
    assert set(table(rows(cells), label_kind="classes").targets[0].classes) == {*classes, word}
    if classes[1:]:
        assert np.isnan(table(rows(cells), missing=word).y[-1, 0])


def test_codes_in_a_feature_stay_apart_unless_it_holds_numbers():
    def known(cells, **options):
        column = Column(Path(), "state", cells, list(range(len(cells))))
        return list(known_cells(column, [], **options).values())

    assert known(["ND", "NT", "", "NA"]) == ["ND", "NT", "NA"]
    assert known(["ND", "1.5", "", "NA"]) == ["1.5"]
    assert known(["ND", "NA"], numeric=True) == []


@pytest.mark.parametrize("gap", ["", "NA"])
def test_an_empty_target_is_called_empty(table, gap):
    with pytest.raises(UserError, match=r"the column 'Kd \(nM\)' is empty"):
        table(rows(f"1.5,{gap} 2.5,", "y,Kd (nM)"), "Kd (nM)")
