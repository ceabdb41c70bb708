"""The baseline for molecules: a random forest on Morgan counts and RDKit's descriptors."""

import hashlib
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

from ngnn.data import censoring
from ngnn.data.cache import folder_for
from ngnn.data.chem import descriptors
from ngnn.data.dataset import Dataset, Target, on_fitted_scale
from ngnn.files import cached_arrays
from ngnn.scoring.metrics import Prediction, constant
from ngnn.settings.root import Config

NAME = "Random forest"
TREES = 200
FEATURES_FOR_VALUES = 1 / 3
"""The fraction of the features that each split tries in regression. Classifiers use sqrt(n)."""


def is_wanted(config: Config) -> bool:
    return config.dataset.baseline and "baseline" not in config.dataset.unused()


def predictions(
    config: Config, dataset: Dataset, train_ids: np.ndarray, ids: np.ndarray
) -> dict[str, list[Prediction]]:
    """Fit one forest per target, and predict the examples `ids`.

    A forest cannot learn from a bound such as `>10`, so bounds are first replaced by estimates.
    """
    if not is_wanted(config):
        return {}
    y = on_fitted_scale(dataset.targets, dataset.y[train_ids])
    y = censoring.filled(y, dataset.bounds_of(train_ids))

    def compute() -> dict[str, np.ndarray]:
        known, new = (_features(dataset, rows, config.cache_dir) for rows in (train_ids, ids))
        varies = np.fmax.reduce(known) > np.fmin.reduce(known)
        known, new = known[:, varies], new[:, varies]
        each = [_fit(t, known, own, new) for t, own in zip(dataset.targets, y.T, strict=True)]
        return {"predictions": np.array([own[:2] for own in each], np.float64)} | {
            f"probabilities_{i}": own.probabilities
            for i, own in enumerate(each)
            if own.probabilities is not None
        }

    # Cached, because every model and seed of a sweep is compared with the same forest.
    rows = hashlib.sha256(np.r_[train_ids, -1, ids].astype(np.int64).tobytes()).hexdigest()
    recipe = TREES, FEATURES_FOR_VALUES, version("scikit-learn"), version("rdkit"), "probabilities"
    folder = folder_for(config.cache_dir, [], (NAME, recipe, dataset.fingerprint, rows))
    arrays = cached_arrays(folder, compute)
    return {
        NAME: [
            Prediction(answer, confidence, arrays.get(f"probabilities_{i}"))
            for i, (answer, confidence) in enumerate(arrays["predictions"])
        ]
    }


def _features(dataset: Dataset, ids: np.ndarray, cache_dir: Path) -> np.ndarray:
    """Return the forest's features. They include the user's descriptors, as the model's do."""
    assert dataset.smiles is not None
    smiles = dataset.smiles.tolist()
    counts = descriptors.morgan_counts(smiles, cache_dir)
    described = descriptors.rdkit_descriptors(smiles, descriptors.rdkit_names(), cache_dir)
    return np.hstack([part[ids] for part in (counts, described, dataset.own_descriptors)])


def _fit(target: Target, known: np.ndarray, y: np.ndarray, new: np.ndarray) -> Prediction:
    """Fit a forest to `y`, which is on the fitted scale, and predict `new` in the user's units."""
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    known, y = known[~np.isnan(y)], y[~np.isnan(y)]
    if not known.size:
        answer = target.from_fitted(np.array(constant(target, "rmse", y)))
        return Prediction.always(float(answer), len(new))
    common = {"n_estimators": TREES, "random_state": 0, "n_jobs": torch.get_num_threads()}
    if not target.classes:
        regressor = RandomForestRegressor(max_features=FEATURES_FOR_VALUES, **common)
        values = regressor.fit(known, y).set_params(n_jobs=1).predict(new)  # one thread: repeatable
        return Prediction(target.from_fitted(values), values)
    forest = RandomForestClassifier(**common).fit(known, y).set_params(n_jobs=1)
    votes = np.zeros((len(new), len(target.classes)))
    votes[:, forest.classes_.astype(int)] = forest.predict_proba(new)
    return Prediction(votes.argmax(axis=1), votes[:, -1], votes)
