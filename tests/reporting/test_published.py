import re

import numpy as np
import pytest
from scipy import stats

from ngnn.config.composer import Composer
from ngnn.config.model_builder import ModelBuilder
from ngnn.launch import checks
from ngnn.reporting import published
from ngnn.reporting.records import Missing
from ngnn.runs import identity

COMPOSER = Composer()  # one for all, because it keeps the files that it has read
SEARCH = ["policy.hops", "gnn.layers"]
SCORES = np.linspace(0.7, 0.95, 10).tolist()


def compose(overrides):
    return checks.validate(*COMPOSER.preview(overrides))


def add(runs, command, test=SCORES, targets=(), **fields):
    config = compose(command.split())
    dataset = {"name": config.dataset.name, "targets": list(targets)}
    method, settings = ModelBuilder(config).method, identity.settings(config)
    fields["defaults"] = ModelBuilder(config).defaults
    runs.add(test, method, settings, experiment=config.experiment, dataset=dataset, **fields)


def add_table4(runs, extra="", hops=(2, 3, 4, 5), **fields):
    for depth in hops:
        add(runs, f"experiment=ngnn/tu dataset=mutag policy.hops={depth} {extra}", **fields)


def ours(lines):
    return [line for line in lines if line["section"] != "Published"]


@pytest.mark.parametrize("seeds", [1, 3], ids=["one seed", "more seeds are not more folds"])
def test_a_faithful_search_stands_beside_the_paper(runs, seeds):
    for seed in range(seeds):
        add_table4(runs, seed=seed)
    lines = runs.report(search=SEARCH, rule="pooled")
    [line] = ours(lines)
    expected = stats.ttest_ind_from_stats(
        np.mean(SCORES), np.std(SCORES, ddof=1), 10, 0.879, 0.082, 10, equal_var=False
    )
    assert (line["section"], line["published_mean"]) == ("Full recipe", "0.879")
    assert float(line["standard_errors_apart"]) == pytest.approx(expected.statistic)
    assert [other["method"] for other in lines].count("Nested GIN") == 1


@pytest.mark.parametrize(
    ("change", "section", "reason"),
    [
        ({"extra": "train.epochs=3"}, "Own settings", "departs from the recipe in train.epochs=3"),
        ({"extra": "gnn.layers=2"}, "Own settings", "departs from the recipe in gnn.layers=2"),
        ({"hops": [3]}, "Full recipe", "has not run policy.hops=2,4,5"),
        ({"test": [0.9] + [None] * 9}, "Full recipe", "has not run 9 of 10 folds"),
        ({"budget": "quick"}, "Smaller budget: quick", "87.9 ± 8.2"),
    ],
)
def test_anything_less_stands_apart(runs, change, section, reason):
    add_table4(runs, **change)
    [line] = ours(runs.report(search=SEARCH))
    assert (line["section"], line["published_mean"]) == (section, "")
    assert reason in runs.text()


def test_a_recipe_keeps_one_line_in_the_overview_beside_a_run_that_departs_from_it(runs):
    for extra in ("dataset=mutag", "dataset=dd", "dataset=dd train.epochs=3"):
        add(runs, f"experiment=ngnn/tu {extra}", [0.5])
    runs.report()
    assert "| Nested GIN | 50.0 | 50.0 |" in runs.text()


def test_the_target_and_the_encodings_pick_the_figure(runs):
    for extra in ("", "policy.distances=[]"):
        command = f"experiment=ngnn/qm9 gnn=k12 dataset.targets=[mu] {extra}"
        add(runs, command, [0.5 if extra else 0.4], ["mu"], metric="mae")
    lines = ours(runs.report())
    assert [line["published_mean"] for line in lines] == ["0.437", "0.454"]
    assert [line["standard_errors_apart"] for line in lines] == ["", ""]


@pytest.mark.parametrize(
    ("limit", "section", "sun"),
    [("null", "Full recipe", 0.083), (1000, "Full recipe", 0.459), (50, "Own settings", 0.083)],
)
def test_figures_for_another_number_of_training_graphs_stay_out(runs, limit, section, sun):
    as_published = ["train.limit_to=first", "train.norm_statistics=running"] * (limit != "null")
    config = compose(["experiment=zinc500k/ds", f"train.limit={limit}", *as_published])
    name, settings = ModelBuilder(config).method, identity.settings(config)
    known = {"settings": settings, "defaults": ModelBuilder(config).defaults}
    lines = runs.report([Missing(name, "zinc", experiment=config.experiment, **known)])
    assert [line["section"] for line in ours(lines)] == [section]
    suns = [line for line in lines if line["method"].startswith("SUN (EGO)")]
    assert [float(line["published_mean"]) for line in suns] == [sun]


def test_an_ensemble_gets_the_ensembles_figure(runs):
    each = {"valid_ensemble": [0.8], "test_ensemble": [0.8]}
    add(runs, "experiment=ngnn/molhiv", [0.7], metric="rocauc", each=each)
    assert [line["published_mean"] for line in ours(runs.report())] == ["0.7986", "0.7834"]


def test_every_recipe_composes_into_the_method_that_it_is_filed_under():
    recipes = {(id(f.table), f.method): f for f in published.figures() if f.recipe}
    for figure in recipes.values():
        config = compose(figure.recipe)
        assert ModelBuilder(config).method == figure.method, figure.recipe
        assert figure.is_listed_with(config.experiment), figure.recipe


def test_average_precisions_are_in_percent_as_ours_are_shown():
    found = {each.method: each for each in published.figures() if each.dataset == "peptides_func"}
    assert all(each.table.percent for each in found.values())
    assert (found["GCN+"].test, found["GCN+"].score.mean) == ("72.61 ± 0.67", pytest.approx(0.7261))


def test_every_published_score_cites_a_paper():
    for figure in published.figures():
        table = figure.table
        assert re.fullmatch(r"[A-Z][\w-]+ (et al\.|& [A-Z]\w+) 20\d\d", table.paper), figure.label
        assert published.titles()[table.paper]
        assert not re.search("talk|review|transcri", table.where), table.source
    assert {figure.table.paper for figure in published.figures()} == set(published.titles())


def test_every_format_names_the_paper_and_marks_a_second_hand_score(runs):
    add(runs, "experiment=zinc100k/ds policy=ego", [0.13], metric="mae")
    lines = runs.report()
    assert all(line["published_paper"] for line in lines)
    [line] = ours(lines)
    assert line["published_source"] == "Bevilacqua et al. 2022, second-hand from a talk by Maron"
    for suffix in ("md", "tex", "html"):
        text = runs.text(suffix)
        assert "Equivariant Subgraph Aggregation Networks" in text
        assert "Second-hand" in text
        assert re.search(r"0\.006.{0,8}(†|dag)", text)


def test_a_score_that_was_read_in_its_paper_has_no_mark(runs):
    add_table4(runs, hops=[3])
    runs.report()
    assert "Nested Graph Neural Networks" in runs.text()
    assert "†" not in runs.text()
