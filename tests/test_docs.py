"""The manual's links lead somewhere, and its generated and worked pages agree with the code."""

import doctest
import re
import unicodedata
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest

import ngnn
from scripts import document_api, draw_concepts
from tests.test_layout import FROM_THE_TOP

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(encoding="utf-8"), flags=re.S | re.M)


def anchors(page):
    """Return the anchors that GitHub gives to a page's headings."""
    seen, found = Counter(), set()
    for heading in re.findall(r"^#+ (.*)", prose(page), re.M):
        text = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", heading).strip().lower()
        kept = (c for c in text if c.isalpha() or c in " -_" or unicodedata.category(c) == "Nd")
        slug = "".join(kept).replace(" ", "-")
        found.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
        seen[slug] += 1
    return found


def broken_links(page):
    text, broken = re.sub(r"`[^`\n]*`", "", prose(page)), []
    for link in re.findall(r'(?:\]\(|(?:src|href)="|^\[[^\]]+\]: )([^)"\s]+)', text, re.M):
        if (url := urlsplit(unquote(link))).scheme:
            continue
        target = page.parent / url.path if url.path else page
        checks_anchor = url.fragment and target.suffix == ".md"
        if not target.exists() or (checks_anchor and url.fragment not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_has_its_file_and_heading(page):
    assert broken_links(page) == []


def test_a_broken_link_is_noticed(tmp_path):
    (tmp_path / "b.md").write_text("# `x.y`, N²\n# Twice\n# Twice\n```\n# code\n```\n", "utf-8")
    good = ["b.md", "b.md#xy-n", "b.md#twice-1", "#top", "https://example.org/none.md"]
    bad = ["c.md", "b.md#code", "b.md#twice-2", "#twice"]
    links = " ".join(f"[`text`]({link})" for link in good + bad)
    (tmp_path / "a.md").write_text(f'# Top\n{links} `[code](d.md)` <img src="e.svg">')
    assert broken_links(tmp_path / "a.md") == [*bad, "e.svg"]


def test_the_reference_is_up_to_date():
    current = document_api.PAGE.read_text(encoding="utf-8") == document_api.page()
    assert current, "run python scripts/document_api.py"


def test_the_worked_example_and_its_picture_agree_with_the_code():
    text = (ROOT / "docs/concepts.md").read_text(encoding="utf-8")
    session = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.S))
    example = doctest.DocTestParser().get_doctest(session, {}, "concepts.md", None, 0)
    assert doctest.DocTestRunner().run(example, clear_globs=False).failed == 0

    copies, rows = draw_concepts.copies_and_rows()
    assert copies.node.tolist() == [0, 1, 1, 0, 2, 2, 1]
    assert rows[2].tolist() == [0, 1, 2, 3, 3, 0, 1]
    sizes = [example.globs["bag"].rows(depth).size.tolist() for depth in range(3)]
    assert [np.bincount(each).tolist() for each in rows] == sizes
    drawn = re.findall(r">×(\d)<", draw_concepts.PICTURE.read_text("utf-8"))
    assert [int(size) for size in drawn] == [size for each in sizes for size in each]


def test_a_loaded_checkpoint_predicts_what_its_run_does(tmp_path, monkeypatch):
    text = (ROOT / "docs/python.md").read_text(encoding="utf-8").split("## Load a checkpoint")[1]
    module, example, *_ = re.findall(r"```python\n(.*?)```", text, re.S)
    (tmp_path / "my_graphs.py").write_text(module)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    exec(example, scope := {})
    predicted = ngnn.load("density").predict(scope["graphs"]()[:1])
    assert scope["density"] == pytest.approx(predicted["y"][0], abs=1e-5)
    assert scope["checkpoint"]["epoch"] in (1, 2)


def test_the_manual_lists_every_hook_of_a_task():
    source = (ROOT / "ngnn/launch/protocols.py").read_text(encoding="utf-8")
    section = (ROOT / "docs/python.md").read_text(encoding="utf-8").split("## A task\n")[1]
    assert re.findall(r"^\| `(\w+)\(", section, re.M) == re.findall(r"    def (\w+)\(", source)


def test_the_architecture_page_names_real_files_and_every_package_in_order():
    text = prose(ROOT / "docs/architecture.md")
    for path in re.findall(r"`(\w+/[\w/.]+)`", text):
        assert (ROOT / path).exists() or (ROOT / "ngnn" / path).exists(), path
    table = text.split("## Packages")[1].split("## ")[0]
    assert re.findall(r"^\| `(\w+)` \|", table, re.M) == FROM_THE_TOP
