"""The paired test of two detectors, which is a sign-flip test on what each unit adds to their difference.

If the detectors are equally good, each unit (an image, site or group) is as likely to favour one as the other. The test
is exact for ratios of counts, and for recall it is McNemar's test. AP is not a sum over units, so a jackknife estimates
what each unit adds to it.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from yaop.arrays import Floats
from yaop.metrics.bootstrap import Interval
from yaop.metrics.precision_recall import ratio
from yaop.metrics.resampling import Resampler

_MOST_BATCHES = 64
"""If there are more units than this, they are dealt at random into this many batches.

The test loses almost no power.
"""
_FLIPS = 9999
"""The number of random sign flips. With the observed signs there are 10,000, so the smallest p-value is 0.0002."""
_ROUNDING = 1e-5
"""Mean gains closer to 0 than this are ties, since AP is summed in float32."""


@dataclass(frozen=True)
class Difference:
    """One detector's figure minus another's."""

    difference: float
    interval: Interval
    """The 95% interval: the differences that the test does not reject at the 5% level."""
    p_value: float
    """The p-value of the two-sided test."""
    significant: bool


class Shares(NamedTuple):
    """What each batch of units adds to a figure's numerator (`part`) and to its denominator (`whole`)."""

    part: Floats
    whole: Floats


def shares(resampler: Resampler, units: int, seed: int = 0) -> dict[str, Shares]:
    """Return the shares of each headline figure."""
    batches = min(units, _MOST_BATCHES)
    member = ((np.random.default_rng(seed).permutation(units) % batches)[:, None] == np.arange(batches)).astype(
        np.uint8
    )
    # The jackknife halves each batch's weight. Dropping the batch could remove a whole class from the mean AP.
    jackknifed = {
        name: Shares(resampler.exact[name] + (got.mean() - got) * (2 * batches - 1), np.ones(batches))
        for name, got in resampler.figures(np.uint8(2) - member).items()
    }
    return jackknifed | {name: Shares(*fraction) for name, fraction in resampler.fractions(member).items()}


@cache
def _flips(batches: int, seed: int) -> Floats:
    return np.random.default_rng(seed).integers(0, 2, (_FLIPS, batches)).astype(np.float64)


def paired_difference(first: Shares, second: Shares, seed: int = 0) -> Difference:
    """Test the difference in one figure. Both detectors' shares must come from the same units and seed."""
    (part, whole), (other_part, other_whole) = np.sum([first, second], axis=-1).tolist()
    difference = round(float(ratio(part, whole) - ratio(other_part, other_whole)), 12)
    if not whole or not other_whole:
        return Difference(difference, (-1.0, 1.0), 1.0, False)
    # Gains are measured against the pooled figure, so exchanging the detectors in a batch only changes its gain's sign.
    gains = first.part - second.part - (part + other_part) / (whole + other_whole) * (first.whole - second.whole)
    gains *= len(gains) * (1 / whole + 1 / other_whole) / 2
    # Flipping some signs raises the total exactly when the flipped gains have a negative mean. Flipping none is a tie.
    flips = _flips(len(gains), seed)
    flipped = flips.sum(axis=1)
    means, ties = np.sort((flips @ gains)[flipped > 0] / flipped[flipped > 0]), int((flipped == 0).sum()) + 1
    rarer = int(min((means <= _ROUNDING).sum(), (means >= -_ROUNDING).sum()))
    p_value = min(1.0, 2 * (rarer + ties) / (_FLIPS + 1))
    beyond = (_FLIPS + 1) // 40 - ties
    low, high = means[[beyond, -1 - beyond]].clip(-1, 1).round(5).tolist() if beyond >= 0 else (-1.0, 1.0)
    return Difference(difference, (min(low, difference), max(high, difference)), p_value, p_value <= 0.05)
