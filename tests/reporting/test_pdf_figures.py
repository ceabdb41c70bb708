import logging

import matplotlib
import pytest

from ngnn.errors import UserError
from ngnn.reporting import pdf_figures, plots
from ngnn.reporting.writing import build_report
from ngnn.settings.reports import ReportSettings


@pytest.fixture
def no_pdf_figures():
    """Overrides the fixture that keeps other tests from drawing."""


def drawings(runs):
    return pdf_figures.drawings_of(build_report(ReportSettings(folders=[runs.folder])).boards)


def drawn(runs, name):
    with plots.style(pdf_figures.PAPER_STYLE):
        pages = drawings(runs)[name]()
        for page in pages:
            page.draw_without_rendering()
    return pages


def files(runs):
    return {path.name: path.read_bytes() for path in (runs.output / "figures").glob("*.pdf")}


def test_figures_embed_truetype_and_are_the_same_whatever_matplotlibs_settings(runs, caplog):
    runs.add([0.6, 0.8], r"$\oops$", peak_memory_mb=50)
    with caplog.at_level(logging.INFO):
        runs.report()
    first = files(runs)
    assert set(first) == {f"toy-{kind}.pdf" for kind in ("time", "memory", "parameters", "curves")}
    assert not caplog.records
    for content in first.values():
        assert b"/FontFile2" in content
        assert b"/Type3" not in content and b"Date" not in content
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30, "pdf.fonttype": 3}):
        runs.report()
    assert files(runs) == first


def test_each_row_is_plotted_at_its_cost_and_score_under_its_own_name(runs):
    runs.add([0.6, 0.8], "_mine $1$", num_parameters=10)
    runs.add([0.5, 0.5], "GIN", num_parameters=5000)
    [figure] = drawn(runs, "toy-parameters.pdf")
    [axes] = figure.axes
    points = [line.get_xydata()[0].tolist() for line in axes.lines if len(line.get_xdata()) == 1]
    assert points == [[10, pytest.approx(70)], [5000, 50]]
    assert [text.get_text() for text in figure.legends[0].texts] == ["_mine $1$", "GIN"]
    assert "1,000" in [label.get_text() for label in axes.get_xticklabels()]
    assert "toy-memory.pdf" not in drawings(runs)


def test_many_rows_get_more_pages_and_no_legend_covers_a_plot(runs):
    for number in range(10):
        runs.add([0.5], f"Model {number} with a name that is too long for a single line")
    pages = drawn(runs, "toy-curves.pdf")
    assert [len(axes.lines) for page in pages for axes in page.axes] == [8, 8, 2, 2]
    assert list(pages[0].axes[0].lines[0].get_ydata()) == [0.9, 0.6, 0.3]
    for page in pages:
        legend = page.legends[0].get_window_extent()
        assert not any(legend.overlaps(axes.get_tightbbox()) for axes in page.axes)


def test_data_sets_with_similar_names_get_their_own_files(runs):
    for name in ("../a b", "A/B", "表"):
        runs.add([0.5], dataset={"name": name, "fingerprint": name})
    names = {name for name in drawings(runs) if name.endswith("time.pdf")}
    assert names == {"a-b-time.pdf", "a-b-2-time.pdf", "data-time.pdf"}


def test_stale_figures_go_and_a_users_files_stay(runs):
    folder = pdf_figures.FigureFolder(runs.output).folder
    for name in ("old-time.pdf", "edited-time.pdf"):
        folder.write_text(name, "ours")
    for name in ("edited-time.pdf", "mine-curves.pdf"):
        (folder.path / name).write_text("mine")
    runs.fail("out of memory")
    runs.report()
    assert files(runs) == {"edited-time.pdf": b"mine", "mine-curves.pdf": b"mine"}


@pytest.mark.parametrize("name", ["figures/toy-time.pdf", "figures"])
def test_a_users_file_in_the_way_stops_the_report_before_it_writes(runs, name):
    runs.add([0.5])
    (path := runs.output / name).parent.mkdir(parents=True)
    path.write_text("mine")
    with pytest.raises(UserError, match="would replace"):
        runs.report()
    assert path.read_text() == "mine"
    assert not (runs.output / "report.md").exists()
