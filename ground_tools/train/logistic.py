"""Logistic regression: the MLP's baseline, and DenseMAE's linear probe."""

from __future__ import annotations

import numpy as np
from scipy import special


def logistic_logits(features: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Fits by Newton's method with a light ridge, and returns the logits of `queries`."""
    mean, deviation = features.mean(0), features.std(0) + 1e-6
    design, asked = (np.c_[(rows - mean) / deviation, np.ones(len(rows))] for rows in (features, queries))
    weights = np.zeros(design.shape[1])
    for _ in range(15):
        chance = special.expit(design @ weights)
        curvature = (design.T * (chance * (1 - chance))) @ design + np.eye(len(weights))
        weights -= np.linalg.solve(curvature, design.T @ (chance - labels) + weights)
    return asked @ weights
