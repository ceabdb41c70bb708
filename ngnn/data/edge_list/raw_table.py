"""Splits an edge list or node table into cells, skipping its comments and titles."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from unicodedata import normalize

from ngnn.data.tabular.numerals import MISSING, NUMERAL
from ngnn.data.tabular.table_files import SPACES, HeaderCandidate, header_candidates
from ngnn.data.tabular.text import SEPARATORS, TextTable
from ngnn.errors import UserError

MOST_TITLE_ROWS = 5
PREFERRED = "", "\t", ";", "|", ","
"""Separators, best first: names contain commas more often than tabs. Workbooks have none."""

_COMMENT = re.compile(r'^[ \t]*(?:[#%]|"# ).*', re.MULTILINE)
_TRAILING_COMMENT = re.compile(r'[ \t]#(?: [^"\n]*)?$', re.MULTILINE)
_HASHTAG = re.compile(r'[ \t,;|]"?([#%]\w[^\s,;|"]*)')
"""Matches a name such as `#python` in a cell other than the first."""


@dataclass(frozen=True)
class RawTable:
    """Holds a file's cells before it is known whether the first row is a header."""

    start: HeaderCandidate
    table: TextTable
    comments: dict[int, str]
    """The text of each comment line, by line number."""

    @classmethod
    def read(
        cls,
        path: Path,
        is_header: Callable[[list[str]], bool],
        known: Collection[str] = (),
        sheet: str | None = None,
    ) -> RawTable:
        """Read a file. A line that starts with a `known` name is not a comment, even with a `#`."""
        comments: dict[int, str] = {}
        found = header_candidates(path, partial(_without_comments, known, comments), sheet)
        start = _first_row([row for row in found if row.cells[0][:2] != "# "] or found, is_header)
        table = start.without_header()
        table = table.take([number for number, row in enumerate(table.rows) if row[0][:2] != "# "])
        width = len(table.header)
        while not any(any(row[width - 1 : width]) for row in table.rows):
            width -= 1
        return cls(start, replace(table, header=table.header[:width]), comments)

    @property
    def first(self) -> list[str]:
        return self.table.rows[0][: len(self.table.header)]

    def cells(self) -> set[str]:
        return set(map(as_name, {cell for row in self.table.rows for cell in row}))

    def headed(self) -> TextTable:
        """Return the table with its first row as the header, without parsing the file again."""
        rows = zip(self.table.lines, self.table.rows, strict=True)
        return replace(self.start, rows_from=lambda _: rows).table()

    def commented_header(self, is_header: Callable[[list[str]], bool]) -> list[str]:
        """Return a header found in a comment above the rows, as in `# source target weight`."""
        above = [text for line, text in self.comments.items() if line < self.start.line]
        for comment in reversed(above):
            text = comment.lstrip("#% \t")
            for cells in (text.split("\t"), self.split(text), text.split()):
                # A sentence may happen to have as many words as the rows have cells.
                spaced = cells == text.split() and "\t" not in text
                no_prose = "\t" in text or (re.match(r"#\w", comment) and not spaced)
                no_prose = no_prose or all(cell.lower().endswith("id") for cell in cells[:2])
                if len(cells) == len(self.table.header) and (no_prose or is_header(cells)):
                    return [cell.strip() for cell in cells]
        return []

    def split(self, line: str) -> list[str]:
        return [cell.strip(' "') for cell in line.split(self.table.separator.strip(" ") or None)]

    def word_over_numbers(self, columns: range) -> bool:
        """Return whether one of these columns has a word in its first row and numbers below."""
        sample = replace(self.table, rows=self.table.rows[:1000])
        for top, *below in (sample.column_at(index).cells for index in columns):
            top, below = top.casefold(), [c for c in below if c != top and c.lower() not in MISSING]
            is_word = top not in MISSING and not NUMERAL.fullmatch(top)
            if is_word and below and all(map(NUMERAL.fullmatch, below)):
                return True
        return False

    def doubt(self, question: str) -> UserError:
        """Build an error that shows the first rows as they were read, under column numbers."""
        numbers = [str(number + 1) for number in range(len(self.table.header))]
        rows = filter(None, [numbers, self.commented_header(lambda _: False), *self.table.rows[:4]])
        shown = ("  " + " | ".join(f"{cell[:16]:<8}" for cell in row[:10]) for row in rows)
        return UserError("\n".join([question, "The first rows, as read:", *map(str.rstrip, shown)]))


def as_name(cell: str) -> str:
    """Normalise accents (NFC) and non-breaking spaces, so that names that look alike are equal."""
    return cell if cell.isascii() else normalize("NFC", cell).replace("\xa0", " ")


def _without_comments(known: Collection[str], comments: dict[int, str], text: str) -> str:
    """Blank out the comment lines, and record them in `comments`."""
    if "#" not in text and "%" not in text:
        return text
    tags, lines = set(_HASHTAG.findall(text)), text.split("\n")
    for number, line in enumerate(lines):
        if _COMMENT.match(line):
            first, second, *_ = *re.split(r'[\s,;|"]+', line.strip()), ""
            if first in "#%" or not (first in tags or first in known or second in tags):
                comments[number + 1], lines[number] = line.strip(), ""
    # Strip trailing comments only in space-separated files. Elsewhere a name may contain ` # `.
    bare = _TRAILING_COMMENT.sub("", text := "\n".join(lines))
    return text if any(mark in bare for mark in SEPARATORS) else bare


def _first_row(
    found: list[HeaderCandidate], is_header: Callable[[list[str]], bool]
) -> HeaderCandidate:
    """Choose the table's first row and its separator. Any rows above that one are titles."""
    top = sorted({start.line for start in found})[:MOST_TITLE_ROWS]
    wide = [s for s in found if s.line in top and sum(map(bool, s.cells)) > 1]
    spaced = [s for s in wide if s.template.separator == SPACES]
    marked = [s for s in wide if s.template.separator != SPACES]

    def splits(start: HeaderCandidate) -> bool:
        return 2 * sum(len(row) > 1 for row in start.below) >= len(start.below)

    headers = [s for s in marked + list(filter(splits, spaced)) if is_header(s.cells)]
    rest = sorted(filter(splits, marked), key=lambda s: PREFERRED.index(s.template.separator))
    first = [s for s in marked + spaced if s.line == top[0]]
    best = [*headers, *rest, *first, *spaced, found[0]][0]
    if best.template.separator == "\t" and spaced and spaced[0].line == top[0]:
        widths = {len(row) for row in (spaced[0].cells, *spaced[0].below)}
        return spaced[0] if widths == {len(best.cells)} else best  # tabs and spaces are mixed
    return best
