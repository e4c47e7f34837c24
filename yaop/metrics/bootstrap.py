"""95% confidence intervals that keep their coverage on small test sets.

A unit is an image, a site or a group of overlapping images. Each resample gives every unit an exponential weight, which
is the Bayesian bootstrap. It also adds one imaginary unit, which the detector gets wholly right in half of the
resamples and wholly wrong in the others. Without that, 18 hits out of 18 would have an interval of no width. With it, a
plain proportion gets its mid-p Clopper-Pearson interval.
"""

from functools import partial
from typing import Protocol

import numpy as np

from yaop.arrays import Floats
from yaop.kernels import in_threads
from yaop.metrics.resampling import Draws
from yaop.metrics.weighted_ap import Weights

RESAMPLES = 1000
"""The default number of resamples. It leaves 25 beyond each end of a 95% interval."""
Interval = tuple[float, float]

_BLOCK = 512
"""This many resamples are computed at once, with vector instructions, on one thread."""
_BIAS_OVER_CLASSES = 3
"""With several classes, the estimated bias of AP is multiplied by this.

In simulation the true bias is up to three times its estimate. A mean over classes has a smaller spread and the same
bias, so there the difference matters.
"""
# The weights are 256 quantiles of an exponential distribution, one for each random byte. Whole numbers are faster.
_EXPONENTIAL = np.maximum(np.rint(-32 * np.log((np.arange(256) + 0.5) / 256)), 1).astype(np.uint8)


class Reweighted(Protocol):
    """Figures from 0 to 1 that can be computed again with new weights for the units, as `Resampler` does."""

    @property
    def classes(self) -> int: ...

    @property
    def exact(self) -> dict[str, float]: ...

    def figures(self, weights: Weights, right: Floats, wrong: Floats) -> Draws: ...


def _block(resampler: Reweighted, units: int, rng: np.random.Generator) -> Floats:
    """Return a row for each resample: the change in each figure, and then the imaginary unit's shares of the weight.

    The last two columns are its share when it is right and when it is wrong. One of them is always 0.
    """
    weights = _EXPONENTIAL[rng.integers(0, 256, (units + 1, _BLOCK), np.uint8)]
    # The first column weights all units equally. Changes are measured from it, and not from the exact figure, because
    # COCO's sum over 101 points is not quite an area.
    weights[:, 0], weights[-1, 0] = 1, 0
    lucky = np.arange(_BLOCK) % 2 == 0
    imaginary = np.array([weights[-1] * lucky, weights[-1] * ~lucky], np.float64)
    figures = np.array(list(resampler.figures(weights, *imaginary).values()))
    return np.vstack([figures - figures[:, :1], imaginary / weights.sum(axis=0, dtype=np.uint32)]).T[1:]


def intervals(resampler: Reweighted, units: int, *, resamples: int = RESAMPLES, seed: int = 0) -> dict[str, Interval]:
    """Return an interval for each headline figure. The interval always contains the figure itself."""
    generators = np.random.default_rng(seed).spawn(-(-resamples // (_BLOCK - 1)))
    rows = np.vstack(in_threads(partial(_block, resampler, units), generators))[:resamples]
    moves, shares = rows[:, :-2], rows[:, -2:]
    # AP is biased upwards when a class has few labels, and unequal weights add as much bias again. The regression
    # estimates it as the change that remains when the imaginary unit has no weight. Both ends of the interval are
    # corrected for the weights' bias, and the lower end also for the first bias.
    bias = np.linalg.lstsq(np.column_stack([np.ones(resamples), shares]), moves)[0][0]
    below, above = np.quantile(moves - bias, [0.025, 0.975], axis=0, method="weibull")
    below -= bias.clip(min=0) * (_BIAS_OVER_CLASSES if resampler.classes > 1 else 1)
    return {
        # COCO gives -1 for a figure that cannot be computed.
        name: (max(value + min(down, 0.0), 0.0), min(value + max(up, 0.0), 1.0)) if value >= 0 else (value, value)
        for (name, value), down, up in zip(resampler.exact.items(), below.tolist(), above.tolist(), strict=True)
    }
