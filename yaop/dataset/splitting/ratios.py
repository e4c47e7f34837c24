"""Reading the proportions of a split."""

import re
from collections.abc import Sequence

import numpy as np

from yaop.arrays import Floats
from yaop.errors import InputError


def shares_of(ratios: str | Sequence[float]) -> Floats:
    """The parts of train, val and test, adding up to 1, from such as `8:1:1`, `70/15/15` or (0.8, 0.1, 0.1)."""
    advice = "Give three numbers for train, val and test, such as 8:1:1, or 8:0:2 for no validation split."
    words = re.split(r"\s*[:：/,;]\s*|\s+", ratios.replace("%", "").strip()) if isinstance(ratios, str) else ratios
    try:
        parts = np.array([float(word) for word in words])
    except ValueError:
        raise InputError(f'the ratios "{ratios}" are not numbers. {advice}') from None
    if len(parts) != 3 or not np.isfinite(parts.sum()) or parts.min() < 0 or parts.sum() == 0:
        raise InputError(f'"{ratios}" cannot be the ratios of a split. {advice}')
    return np.asarray(parts / parts.sum())
