"""Holds a report's tables as plain text, which each format escapes and lays out in its own way."""

from dataclasses import dataclass, field, replace

TEXT_COLUMNS = {
    "Method",
    "Target",
    "Protocol",
    "Against",
    "Status",
    "Command",
    "Per fold",
    "Pooled",
}


@dataclass(frozen=True)
class Cell:
    text: str = ""
    value: float | None = None
    """The number to sort by."""
    best: bool = False
    """Whether this is the best test score in its column."""


TableLine = dict[str, Cell]


@dataclass
class Table:
    title: str
    caption: str = ""
    sections: dict[str, list[TableLine]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def add(self, line: TableLine, section: str = "") -> None:
        self.sections.setdefault(section, []).append(line)

    @property
    def lines(self) -> list[TableLine]:
        return [line for lines in self.sections.values() for line in lines]

    @property
    def columns(self) -> list[str]:
        """The names of the columns that have text in any line."""
        names = dict.fromkeys(name for line in self.lines for name in line)
        return [n for n in names if any(line.get(n, Cell()).text for line in self.lines)]

    def cells(self, line: TableLine) -> list[Cell]:
        return [line.get(name, Cell()) for name in self.columns]


def with_protocols_below(table: Table) -> Table:
    """Move the wide Protocol column into footnotes, numbered if there are several."""
    protocols = [t for t in dict.fromkeys(line["Protocol"].text for line in table.lines) if t]
    several = len(protocols) > 1
    marks = {text: str(n) if several else "" for n, text in enumerate(protocols, start=1)}
    sections = {
        section: [line | {"Protocol": Cell(marks.get(line["Protocol"].text, ""))} for line in lines]
        for section, lines in table.sections.items()
    }
    notes = [f"Protocol {mark}".strip() + f": {text}." for text, mark in marks.items()]
    return replace(table, sections=sections, notes=[*notes, *table.notes])
