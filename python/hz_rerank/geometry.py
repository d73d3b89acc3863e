"""Robust fitting of your own point pairs."""

import ctypes as c
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._abi import MODELS, hz_fit, hz_fit_options, library
from ._calls import Array, address, choice, integer, packed, sized


class Fit(NamedTuple):
    transform: Array | None
    """From source to target; None if there is no model."""
    inliers: Array
    """True for each pair that is one."""
    trials: int


def fit_points(
    source: ArrayLike,
    target: ArrayLike,
    model: str = "homography",
    threshold_px: float = 3.0,
    *,
    max_trials: int = 10_000,
    confidence: float = 0.995,
    seed: int = 0,
) -> Fit:
    """RANSAC on rows of x, y, for a "homography", "affine" or "similarity" model."""
    source = packed("source", source, "f4", None, 2)
    target, fit, mask = packed("target", target, "f4", len(source), 2), hz_fit(), np.zeros(len(source), bool)
    options = sized(hz_fit_options, model=choice("model", model, MODELS), threshold_px=threshold_px, seed=seed)
    options.max_trials, options.confidence = integer("max_trials", max_trials), confidence
    library.hz_points_fit(address(source), address(target), len(source), c.byref(options), c.byref(fit), address(mask))
    return Fit(np.array(fit.transform).reshape(3, 3) if fit.inliers else None, mask, fit.trials)
