"""Splits that are given as areas on the ground."""

import numpy as np
import shapely

from yaop.arrays import Ints, Mask
from yaop.dataset.splitting.ground import Shapes, meeting
from yaop.dataset.splitting.links import SPLITS, TEST, TRAIN, UNPLACED, VAL
from yaop.dataset.splitting.units import Units
from yaop.records.rows import Area
from yaop.records.table import Table


def _meets(shapes: Shapes, areas: Table[Area], split: int, buffer_m: float = 0.0) -> Mask:
    outlines = np.asarray(shapely.from_wkb(areas.where(areas.has("role", [SPLITS[split]])).column("geometry")))
    return np.isin(np.arange(len(shapes)), meeting(shapes, outlines, buffer_m)[:, 0])


def by_areas(units: Units, areas: Table[Area], buffer_m: float) -> tuple[Ints, Mask]:
    """The splits that the areas settle, and for each unit the splits that are still allowed.

    A unit belongs to the area that its target lies in. Test has the first claim, then val. Nothing else may see their
    areas, even where they have no images yet, so that images taken there later can still join them.
    """
    splits, allowed = units.splits.copy(), np.zeros((len(units), len(SPLITS)), bool)
    targets = np.asarray(shapely.points(units.centres))
    targets[np.isnan(units.centres[:, 0])] = None
    unclaimed = np.ones(len(units), bool)
    for split in (TEST, VAL, TRAIN):
        if areas.has("role", [SPLITS[split]]).any():
            inside = _meets(targets, areas, split)
            splits[inside & unclaimed & units.open_to(split, splits)] = split
            unclaimed &= ~inside & ~_meets(units.ground, areas, split, buffer_m)
        else:
            allowed[:, split] = True
    return splits, allowed & (unclaimed & (splits == UNPLACED))[:, None]
