"""The ground that most of the seeing views agree on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from contourpy import contour_generator

from yaop.arrays import Floats, Ints
from yaop.survey.evidence import SIDE, Evidence, Patch

_DISSENT = 1 / 6
"""The share of the views that see a point which may leave it out. It is small, since every box is too large."""
_PROBES = 24


@dataclass(frozen=True, eq=False)
class Consensus:
    """An outline in degrees, and the views that could have seen it."""

    outline: shapely.Polygon
    able: Ints


def _agreed_margins(evidence: Evidence, rows: Ints, patch: Patch) -> Floats:
    """Positive where enough boxes hold a point. A view has no say on ground that it cannot see."""
    margins = np.sort([evidence.margins_m(row, patch) for row in rows.tolist()], axis=0)
    place = np.maximum(np.isfinite(margins).sum(axis=0) - 1, 0) * _DISSENT
    low, high = (margins[end(place).astype(np.intp), np.arange(SIDE**2)] for end in (np.floor, np.ceil))
    agreed = (low + (high - low) * (place % 1)).reshape(SIDE, SIDE)
    return np.asarray(np.where(np.isnan(agreed), -patch.step_m, np.minimum(agreed, patch.step_m)))


def _largest_ring(patch: Patch, margins: Floats) -> shapely.Polygon:
    filled: Any = contour_generator(patch.lon, patch.lat, margins, fill_type="OuterOffset").filled(0, np.inf)
    rings = [shapely.Polygon(points[: ring_starts[1]]) for points, ring_starts in zip(*filled, strict=True)]
    return shapely.simplify(max(rings, key=shapely.area), float(patch.lat[1] - patch.lat[0]) / 10)


def consensus(evidence: Evidence, rows: Ints, min_score: float) -> Consensus | None:
    """Of one landslide's sightings; None if they agree on no ground, or cannot reach `min_score` on average."""
    shaping = evidence.surest(rows)
    bounds = evidence.extent(shaping)
    for _ in range(3):
        patch = evidence.patch(bounds)
        margins = _agreed_margins(evidence, shaping, patch)
        # A grazing view stretches the patch, so it is laid again where the agreed ground is a small part of it.
        up, across = np.nonzero(margins > min(margins.max(), 0) - patch.step_m / 2)
        west, south, east, north = across.min(), up[0], across.max(), up[-1]
        lon, lat = (
            patch.lon.take([west - 1, east + 1], mode="clip"),
            patch.lat.take([south - 1, north + 1], mode="clip"),
        )
        bounds = np.array([lon[0], lat[0], lon[1], lat[1]])
        if (east - west) * (north - south) > SIDE**2 / 5:
            break
    if not len(inside := patch.points[margins.ravel() > 0]):
        return None
    shares, plainly, total = dict[int, float](), 0, evidence.sightings["score"][rows].sum()
    for view, share in evidence.seen_shares(bounds, inside[:: len(inside) // _PROBES + 1]):
        shares[view] = share
        plainly += share >= 0.5
        if total < (min_score - 1e-9) * plainly:
            return None
    # No view holds all of a landslide that is larger than a frame, so the best view sets the standard.
    least = max([1e-9, *shares.values()]) / 2
    able = np.array([view for view, share in shares.items() if share >= least], np.int64)
    return Consensus(_largest_ring(patch, margins), able)
