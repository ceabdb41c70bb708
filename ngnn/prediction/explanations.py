"""Splits each prediction into a base value and the attributions of its nodes and descriptors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from ngnn import ragged
from ngnn.batch.pieces import Pieces
from ngnn.data import NewGraphs, Target
from ngnn.data.nodes import node_names
from ngnn.engine.evaluation import Batches
from ngnn.prediction.attribution import Attribution, integrated_gradients
from ngnn.prediction.calibration import Platt
from ngnn.prediction.saved_run import SavedRun
from ngnn.runs import checkpoints
from ngnn.runtime.runtime import derive_seed
from ngnn.scoring.predictions import NamedColumns

MAX_GRAPHS = 32
"""The largest batch. Gradients on unshared copies take far more memory than a prediction does."""


@dataclass(frozen=True, eq=False)
class Explanation:
    """Holds a base value and attributions that add up to each prediction.

    The quantity explained depends on the target. For values, it is the value on its fitted scale.
    For two classes, it is the positive class's log-odds. For more classes, it is the predicted
    class's logit minus the mean logit.
    """

    new: NewGraphs
    targets: Sequence[Target]
    base: np.ndarray
    """`[graphs, targets]`: the prediction for model outputs of zero, such as the training mean."""
    attributions: np.ndarray
    """`[nodes, targets]`, with the nodes in the graphs' order. NaN if a graph is too large."""
    descriptors: np.ndarray
    """`[graphs, targets]`: the attribution of all of a graph's descriptors together."""

    def columns(self) -> NamedColumns:
        """Return the table of explanations, with one row per node in the order of the input."""
        new, nodes = self.new, self.new.nodes_as_given()
        graph = ragged.owners(new.graphs.node_ptr)
        rows = new.rows[graph].tolist()
        columns: NamedColumns = [("row", [row + 1 for row in rows])]
        columns.append(("input", [new.identifiers[row] for row in rows]))
        columns.append(("atom" if new.smiles else "node", node_names(new).tolist()))
        if new.smiles:
            from ngnn.data.chem.molecules import symbol

            columns.append(("element", list(map(symbol, new.graphs.nodes.codes[nodes, 0]))))
        parts = {"share": self.attributions[nodes], "base": self.base[graph]}
        if new.graphs.descriptors is not None:
            parts["descriptors"] = self.descriptors[graph]
        for i, target in enumerate(self.targets):
            for part, numbers in parts.items():
                cells = [None if np.isnan(number) else number for number in numbers[:, i].tolist()]
                columns.append((f"{target.name}_{part}", cells))
        return columns


def explain(
    runs: Sequence[SavedRun],
    inputs: Sequence[NewGraphs],
    answers: Sequence[np.ndarray],
    platts: Mapping[int, Platt],
) -> Explanation:
    """Explain the ensemble's `answers`: values on their fitted scale, or uncalibrated logits."""
    new, targets = inputs[0], runs[0].manifest.targets

    def calibrated(raw: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [platts[i](z) if i in platts else z[..., None] for i, z in enumerate(raw)]

    contrasts = list(map(_contrast, calibrated(answers)))
    bases, attributions = [], []
    for saved, own in zip(runs, inputs, strict=True):
        batches = saved.batches(own.graphs, np.arange(len(own.graphs)))
        for fold in tqdm(saved.folds, "Explaining", delay=2, disable=None):
            # An answer is linear in the outputs, so zero and the unit vectors determine it.
            objective = saved.objective(fold)
            width = sum(objective.widths)
            probes = calibrated(objective.fitted_answers(np.eye(width + 1, width, k=-1)))
            found = np.stack([c @ probe.T for c, probe in zip(contrasts, probes, strict=True)])
            weights = found[..., 1:] - found[..., :1]
            for path in saved.members(fold):
                saved.model.load_state_dict(checkpoints.load(path)["model"])
                bases.append(found[..., 0].T)
                attributions.append(_attribute(saved, own, batches, weights))
    base = np.mean(bases, axis=0)
    mean, descriptors = (np.mean(each, axis=0) for each in zip(*attributions, strict=True))
    totals = [(c * z).sum(axis=1) for c, z in zip(contrasts, calibrated(answers), strict=True)]
    # The remainder, such as the effect of the structure alone, is divided evenly among the nodes.
    rest = np.column_stack(totals) - base - descriptors
    rest -= np.add.reduceat(mean, new.graphs.node_ptr[:-1])
    each = np.repeat(rest / new.graphs.num_nodes[:, None], new.graphs.num_nodes, axis=0)
    return Explanation(new, targets, base, mean + each, descriptors)


def _contrast(answers: np.ndarray) -> np.ndarray:
    """Return the weights that turn `[graphs, classes or 1]` answers into the quantity explained."""
    width = answers.shape[1]
    if width <= 2:
        return np.broadcast_to([-1.0, 1.0][-width:], answers.shape)
    return np.eye(width)[answers.argmax(axis=1)] - 1 / width


def _attribute(run: SavedRun, new: NewGraphs, batches: Batches, weights: np.ndarray) -> Attribution:
    """Compute the loaded checkpoint's attributions, halving batches that do not fit in memory."""
    ptr = new.graphs.node_ptr
    nodes, descriptors = (np.full((n, len(weights)), np.nan) for n in (ptr[-1], len(new.graphs)))
    waiting = list(ragged.batched(batches.ids, min(run.config.train.batch_size, MAX_GRAPHS)))
    while waiting:
        ids = waiting.pop()
        seed = derive_seed(batches.seed, 0, int(ids[0]))
        bag = batches.batcher.batch(ids, training=False, seed=seed, share=False)
        if not isinstance(bag, Pieces):
            rows = slice(ptr[ids[0]], ptr[ids[-1] + 1])
            nodes[rows], descriptors[ids] = integrated_gradients(run.model, bag, weights[:, ids])
        elif len(ids) > 1:
            waiting += np.array_split(ids, 2)
    return Attribution(nodes, descriptors)
