"""The paired test of two detectors: a sign-flip test on what each unit adds to the difference.

A jackknife says what each unit adds, also to a figure such as AP that is no sum over units. If the detectors are
equally good, each unit is as likely to favour one as the other. For recall this is McNemar's exact test.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from yaop.arrays import Floats
from yaop.scoring.bootstrap import Interval
from yaop.scoring.resampling import Draws, Resampler

_MOST_PARTS = 64
"""More units than this are dealt at random into this many parts, which costs next to no power."""
_FLIPS = 9999
_ROUNDING = 1e-5


@dataclass(frozen=True)
class Difference:
    """One detector's figure minus another's."""

    difference: float
    interval: Interval
    """The differences that the test does not reject at 5%."""
    p_value: float
    """Two-sided."""
    significant: bool


def pseudo_values(resampler: Resampler, units: int, seed: int = 0) -> Draws:
    """Each figure as each part of the units alone would have it. Their mean is the figure."""
    parts = min(units, _MOST_PARTS)
    part = np.random.default_rng(seed).permutation(units) % parts
    # Halved and not dropped, since dropping a part could take a whole class out of AP's mean.
    figures = resampler.figures((2 - (part[:, None] == np.arange(parts))).astype(np.uint8))
    return {name: resampler.exact[name] + (got.mean() - got) * (2 * parts - 1) for name, got in figures.items()}


@cache
def _flips(parts: int, seed: int) -> Floats:
    return np.random.default_rng(seed).integers(0, 2, (_FLIPS, parts)).astype(np.float64)


def paired_difference(first: Floats, second: Floats, seed: int = 0) -> Difference:
    """Test one figure, given both detectors' pseudo-values on the same units under the same seed."""
    gains, flips = first - second, _flips(len(first), seed)
    # Flipping some signs raises the total just when the flipped parts have a negative mean. Flipping none is a tie.
    flipped = flips.sum(axis=1)
    means, ties = np.sort((flips @ gains)[flipped > 0] / flipped[flipped > 0]), int((flipped == 0).sum()) + 1
    rarer = int(min((means <= _ROUNDING).sum(), (means >= -_ROUNDING).sum()))
    p_value = min(1.0, 2 * (rarer + ties) / (_FLIPS + 1))
    beyond = (_FLIPS + 1) // 40 - ties
    low, high = means[[beyond, -1 - beyond]].clip(-1, 1).tolist() if beyond >= 0 else (-1.0, 1.0)
    return Difference(round(float(gains.mean()), 12), (round(low, 5), round(high, 5)), p_value, p_value <= 0.05)
