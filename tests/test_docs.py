"""The manual's links lead somewhere, and its generated and worked pages agree with the code."""

import re
import unicodedata
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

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
