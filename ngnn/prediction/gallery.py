"""An explanation as a page of coloured molecules, which needs no other file."""

from typing import Any

import numpy as np

from ngnn.prediction.explanations import Explanation
from ngnn.prediction.sheet import Sheet
from ngnn.reporting.drawing import molecule_svg
from ngnn.reporting.html import render

MOST_DRAWINGS = 1000
FULL_COLOUR_QUANTILE = 0.98
"""So that one outlier does not bleach the page."""


def page(explanation: Explanation, sheet: Sheet) -> str:
    count = max(MOST_DRAWINGS // len(explanation.targets), 1)
    sections = [_section(explanation, sheet, i, count) for i in range(len(explanation.targets))]
    return render("explanations.html.j2", sections=sections, total=len(explanation.new.rows))


def _section(explanation: Explanation, sheet: Sheet, column: int, count: int) -> dict[str, Any]:
    new, target = explanation.new, explanation.targets[column]
    shares = np.nan_to_num(explanation.shares[:, column])
    full = np.quantile(np.abs(shares), FULL_COLOUR_QUANTILE) or 1
    cells, name = dict(sheet.columns), target.name
    cards = []
    for graph, row in enumerate(new.rows[:count].tolist()):
        answer = cells[name][graph]
        if target.classes:
            shown = target.classes[-1] if len(target.classes) == 2 else answer
            text = f"{answer}; P({shown}) = {cells[f'{name}_p_{shown}'][graph]:.2f}"
        elif f"{name}_low" in cells and (low := cells[f"{name}_low"][graph]) is not None:
            text = f"{answer:.3g} ({low:.3g} to {cells[f'{name}_high'][graph]:.3g})"
        else:
            text = f"{answer:.3g}"
        if new.graphs.descriptors is not None:
            text += f"; descriptors add {explanation.descriptors[graph, column]:+.2g}"
        tints = shares[slice(*new.graphs.node_ptr[graph : graph + 2])] / full
        picture = molecule_svg(new.smiles[row], tints.tolist())
        cards.append({"row": row + 1, "input": new.identifiers[row], "text": text, "svg": picture})
    value = "the base-10 logarithm of the value" if target.log else "the value"
    what = {0: value, 2: f"the log-odds of {''.join(target.classes[-1:])}"}
    return {
        "name": name,
        "what": what.get(len(target.classes), "the predicted class's logit"),
        "full": f"{full:.2g}",
        "cards": cards,
    }
