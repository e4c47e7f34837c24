"""Setting some training ground aside, to choose a model's thresholds on when a dataset has no val split."""

import numpy as np

from yaop.arrays import Bools, Ints
from yaop.dataset.overlaps.search import visual_overlaps
from yaop.dataset.splitting.assignment import SplitProblem, place
from yaop.dataset.splitting.balance import contents_of, summed
from yaop.dataset.splitting.links import UNPLACED, links_of
from yaop.dataset.splitting.split_units import units_of
from yaop.dataset.store import Dataset

_SHARES = (0.8, 0.2, 0.0)
"""A fifth of the images is held back."""


def hold_back(dataset: Dataset, chosen: Bools) -> Ints:
    """Split the chosen images by their ground, as `split_dataset` would, without changing the dataset.

    Return TRAIN, VAL or UNPLACED for each of them. An image is UNPLACED if it shares ground with both parts.
    """
    overlaps = visual_overlaps(dataset.images.where(chosen), dataset)
    units = units_of(dataset, links_of(dataset, overlaps), 0.0)
    contents = summed(contents_of(dataset)[chosen], units.of_image[chosen], len(units))
    allowed = np.isin(np.arange(len(units)), units.of_image[chosen])
    problem = SplitProblem(units, contents, np.full(len(units), UNPLACED), allowed, np.array(_SHARES), None)
    return place(problem, seed=0)[units.of_image[chosen]]
