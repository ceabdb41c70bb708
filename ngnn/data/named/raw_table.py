"""The cells of a file that lists edges or nodes, without its comments and titles."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from unicodedata import normalize

from ngnn.data.labels import MISSING
from ngnn.data.numerals import NUMERAL
from ngnn.data.table_files import SPACES, Start, starts
from ngnn.data.text import TextTable

MOST_TITLE_ROWS = 5
PREFERRED = "", "\t", ";", "|", ","
"""A name is likelier to hold a comma than a tab. Workbooks have no separator."""

_COMMENT = re.compile(r'^[ \t]*(?:#|%[% ]|"# ).*', re.MULTILINE)
_TRAILING_COMMENT = re.compile(r'[ \t]#(?: [^"\n]*)?$', re.MULTILINE)
_TAG = re.compile(r'[ \t,;|]"?(#\w[^\s,;|"]*)')
_NETWORKX_DATA = re.compile(r"\{(?:'weight': ([^,}]+))?\}$", re.MULTILINE)


@dataclass(frozen=True)
class RawTable:
    """A file's cells, before it is known whether its first row is a header."""

    start: Start
    table: TextTable
    comments: list[str]

    @classmethod
    def read(
        cls, path: Path, is_header: Callable[[list[str]], bool], known: Collection[str] = ()
    ) -> RawTable:
        """A line that starts with a `known` name is no comment, even if that is a hashtag."""
        comments: list[str] = []
        found = starts(path, lambda text: _without_comments(text, known, comments))
        start = _start([each for each in found if each.cells[0][:2] != "# "] or found, is_header)
        table = start.without_header()
        rows = [number for number, row in enumerate(table.rows) if row[0][:2] != "# "]
        width = max(len(row) - [*map(bool, row)][::-1].index(True) for row in table.rows)
        return cls(start, replace(table.take(rows), header=table.header[:width]), comments)

    @property
    def first(self) -> list[str]:
        return self.table.rows[0]

    def cells(self) -> set[str]:
        return set(map(as_name, {cell for row in self.table.rows for cell in row}))

    def headed(self) -> TextTable:
        table = self.start.table()
        return table.take([number for number, row in enumerate(table.rows) if row[0][:2] != "# "])

    def commented_header(self, is_header: Callable[[list[str]], bool]) -> list[str]:
        """As in `# source target weight`."""
        split = (re.findall(r'[^\s,;|#%"]+', comment) for comment in self.comments)
        return next((h for h in split if len(h) == len(self.table.header) and is_header(h)), [])

    def word_over_numbers(self, columns: range) -> bool:
        for top, *below in (self.table.column_at(index).cells[:1000] for index in columns):
            top, below = top.casefold(), [c for c in below if c != top and c.lower() not in MISSING]
            is_word = top not in MISSING and not NUMERAL.fullmatch(top)
            if is_word and below and all(map(NUMERAL.fullmatch, below)):
                return True
        return False


def as_name(cell: str) -> str:
    """Equal for what looks the same: accents in one character or two, and either kind of space."""
    return normalize("NFC", cell).replace("\xa0", " ")


def _without_comments(text: str, known: Collection[str], comments: list[str]) -> str:
    tags = set(_TAG.findall(text))

    def blank(line: re.Match[str]) -> str:
        first, second, *_ = *re.split(r'[\s,;|"]+', line[0].strip()), ""
        if first != "#" and (first in tags or first in known or second in tags):
            return line[0]
        comments.append(line[0])
        return ""

    return _NETWORKX_DATA.sub(r"\1", _TRAILING_COMMENT.sub("", _COMMENT.sub(blank, text)))


def _start(found: list[Start], is_header: Callable[[list[str]], bool]) -> Start:
    """Rows above it are titles."""
    top = sorted({start.line for start in found})[:MOST_TITLE_ROWS]
    wide = [s for s in found if s.line in top and sum(map(bool, s.cells)) > 1]
    spaced = [s for s in wide if s.blank.separator == SPACES]
    marked = [s for s in wide if s.blank.separator != SPACES]

    def splits(start: Start) -> bool:
        return 2 * sum(len(row) > 1 for row in start.below) >= len(start.below)

    headers = [s for s in marked + list(filter(splits, spaced)) if is_header(s.cells)]
    rest = sorted(filter(splits, marked), key=lambda s: PREFERRED.index(s.blank.separator))
    first = [s for s in marked + spaced if s.line == top[0]]
    best = [*headers, *rest, *first, found[0]][0]
    if best.blank.separator == "\t" and spaced and spaced[0].line == top[0]:
        widths = {len(row) for row in (spaced[0].cells, *spaced[0].below)}
        return spaced[0] if widths == {len(best.cells)} else best  # tabs and spaces are mixed
    return best
