"""95% intervals that hold their level on small test sets.

A resample gives every unit an exponential weight, which is the Bayesian bootstrap. It also holds one imaginary unit,
which the detector gets wholly right in half of the resamples and wholly wrong in the others. Without that, 18 hits out
of 18 would have an interval of no width. With it, a plain proportion gets its mid-p Clopper-Pearson interval.
"""

import numpy as np

from yaop.kernels import in_threads
from yaop.scoring.resampling import Draws, Resampler

RESAMPLES = 1000
Interval = tuple[float, float]

_BLOCK = 256
# Weights are whole numbers, for speed: the quantiles of an exponential distribution, one for each random byte.
_EXPONENTIAL = np.maximum(np.rint(-32 * np.log((np.arange(256) + 0.5) / 256)), 1).astype(np.uint8)


def intervals(resampler: Resampler, units: int, *, resamples: int = RESAMPLES, seed: int = 0) -> dict[str, Interval]:
    """An interval for each headline figure. It always holds the figure itself."""

    def block(first: int) -> Draws:
        rng = np.random.default_rng([seed, first])
        weights = _EXPONENTIAL[rng.integers(0, 256, (units + 1, _BLOCK), np.uint8)]
        # The first column weighs all alike. It shows by how much COCO's 101 points differ from the area.
        weights[:, 0], weights[-1, 0] = 1, 0
        imaginary, lucky = weights[-1].astype(np.float64), np.arange(_BLOCK) % 2 == 0
        figures = resampler.figures(weights, imaginary * lucky, imaginary * ~lucky)
        return {name: values[1:] - values[0] for name, values in figures.items()}

    blocks = in_threads(block, range(0, resamples, _BLOCK - 1))
    shifts = np.array([np.concatenate([part[name] for part in blocks])[:resamples] for name in resampler.exact])
    below, above = np.quantile(shifts, [0.025, 0.975], axis=1, method="weibull").tolist()
    return {
        name: (min(max(value + down, 0.0), value), min(value + max(up, 0.0), 1.0) if value >= 0 else value)
        for (name, value), down, up in zip(resampler.exact.items(), below, above, strict=True)
    }
