"""Square plots, laid out in pixels for the page's template."""

import math
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

SIDE = 300
MOST_TICKS = 7


class Dot(NamedTuple):
    x: float
    y: float
    hint: str
    bound: int
    """The side on which the truth lies, or 0."""


@dataclass
class SquarePlot:
    """Both axes run from `low` to `high`."""

    title: str
    x_label: str
    y_label: str
    low: float = 0.0
    high: float = 1.0
    guide: tuple[float, float] | None = None
    """The heights at which a dashed line starts and ends."""
    dots: list[Dot] = field(default_factory=list)
    lines: dict[str, str] = field(default_factory=dict)
    """SVG points, by label."""

    side: ClassVar[int] = SIDE

    def pixel(self, value: float) -> float:
        return round(SIDE * float(value - self.low) / (self.high - self.low), 1)

    @property
    def ticks(self) -> dict[str, float]:
        least = (self.high - self.low) / MOST_TICKS
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least)
        counts = range(math.ceil(self.low / step), math.floor(self.high / step + 1e-9) + 1)
        return {f"{count * step:.6g}": self.pixel(count * step) for count in counts}

    def add_line(self, label: str, x: np.ndarray, y: np.ndarray) -> None:
        """On whole pixels, which bounds its length."""
        pixels = np.rint(SIDE * (np.column_stack([x, y]) - self.low) / (self.high - self.low))
        moves = np.append(True, np.diff(pixels, axis=0).any(axis=1))
        self.lines[label] = " ".join(f"{a:.0f},{SIDE - b:.0f}" for a, b in pixels[moves])
