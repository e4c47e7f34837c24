"""Platt scaling, which turns a detector's confidence into the probability that its box is right."""

import numpy as np
from numpy.typing import ArrayLike

from yaop.arrays import Bools, Floats


def fit_platt(scores: Floats, hits: Bools, *, regularisation: float) -> tuple[float, float]:
    """Return the slope and intercept, on log odds, that best predict the hits. Scores must lie between 0 and 1.

    `regularisation` pulls the result towards no change, so that a handful of boxes cannot give a step function. The
    slope stays positive, so the boxes keep their order.
    """
    from scipy.optimize import minimize
    from scipy.special import expit, logit

    odds = logit(scores)

    def loss(line: Floats) -> tuple[float, Floats]:
        fitted, change = line[0] * odds + line[1], line - np.array([1, 0])
        errors = expit(fitted) - hits
        value = np.logaddexp(0, fitted).sum() - fitted[hits].sum() + regularisation * change @ change
        return float(value), np.array([errors @ odds, errors.sum()]) + 2 * regularisation * change

    slope, intercept = minimize(loss, np.array([1.0, 0.0]), jac=True, bounds=[(0.2, 10), (-20, 20)]).x
    return float(slope), float(intercept)


def platt_scaled(scores: ArrayLike, line: tuple[float, float]) -> Floats:
    """Return the probabilities that a slope and intercept from `fit_platt` give these scores."""
    with np.errstate(divide="ignore", over="ignore"):
        return np.asarray(1 / (1 + np.exp(-line[1]) * (1 / np.asarray(scores, np.float64) - 1) ** line[0]))
