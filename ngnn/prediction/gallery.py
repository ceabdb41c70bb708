"""Renders an explanation as a self-contained HTML page of coloured molecules."""

from typing import Any

import numpy as np

from ngnn.prediction.explanations import Explanation
from ngnn.prediction.table import PredictionTable
from ngnn.reporting.drawing import molecule_svg
from ngnn.reporting.html import render

MAX_DRAWINGS = 1000
FULL_COLOUR_QUANTILE = 0.98
"""Attributions at this quantile get the full colour, so that one outlier does not fade the rest."""


def page(explanation: Explanation, table: PredictionTable) -> str:
    count = max(MAX_DRAWINGS // len(explanation.targets), 1)
    sections = [_section(explanation, table, i, count) for i in range(len(explanation.targets))]
    return render("explanations.html.j2", sections=sections, total=len(explanation.new.rows))


def _section(
    explanation: Explanation, table: PredictionTable, column: int, count: int
) -> dict[str, Any]:
    new, target = explanation.new, explanation.targets[column]
    attributions = np.nan_to_num(explanation.attributions[:, column])
    full = np.quantile(np.abs(attributions), FULL_COLOUR_QUANTILE) or 1
    cells, name = dict(table.columns), target.name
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
        tints = attributions[slice(*new.graphs.node_ptr[graph : graph + 2])] / full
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
