"""Turning fused candidates into the findings that a survey reports, with their area, slope and picture."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import pi, sqrt

import cv2
import numpy as np
import shapely
from msgspec.structs import replace
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Floats, Pixels
from yaop.formats.inventory.site_rows import site_id_of
from yaop.formats.pictures import encode
from yaop.formats.terms import MATERIALS, term_for
from yaop.geometry.frame import to_wkb
from yaop.geometry.ground_area import area_m2
from yaop.kernels import in_threads
from yaop.progress import track
from yaop.records.rows import Material, View
from yaop.survey.candidates import Candidate
from yaop.survey.evidence import Evidence
from yaop.survey.monitoring import PLANS
from yaop.survey.view_sources import ViewSource

_PICTURE_PX = 256
"""The longer side of a finding's picture, which suits the map's list and a Google Earth balloon."""
_BATCH = 64
"""The views that are rendered for pictures between two updates of the progress bar."""
_BOX_RGB = (255, 204, 0)
"""The yellow of a finding on the map."""


@dataclass(frozen=True)
class SurveyFinding:
    """A suspected landslide. Slope and aspect are None without an elevation model."""

    site_id: str
    name: str
    category: str
    confidence: float
    area_m2: float
    """The area on the map, which is smaller than the area along the slope."""
    slope_deg: float | None
    aspect_deg: float | None
    """The compass direction in which the slope faces."""
    seen_in: tuple[str, ...]
    """The ids of the views in which the detector found it."""
    views_able: int
    """The number of views that could have seen it."""
    material: Material | None
    outline: BaseGeometry
    view: View
    """A camera that shows it well."""
    picture: bytes | None
    """A JPEG of its best box."""

    @property
    def columns(self) -> dict[str, str | float | None]:
        """The finding's attributes, as the GIS files and the CSV file have them."""
        middle = self.outline.centroid
        return {
            "site_id": self.site_id,
            "name": self.name,
            "class": self.category,
            "confidence": self.confidence,
            "lon": round(middle.x, 7),
            "lat": round(middle.y, 7),
            "area_m2": self.area_m2,
            "slope_deg": self.slope_deg,
            "aspect_deg": self.aspect_deg,
            "views_seen": len(self.seen_in),
            "views_able": self.views_able,
            "status": "unverified",
            "material": self.material or "unknown",
            "monitoring": PLANS[self.material],
            "seen_in": " ".join(self.seen_in),
        }


def _material_of(category: str) -> Material | None:
    """Return the material that a class name mentions, as in `soil slide`, `rock_fall` or `黄土滑坡`."""
    named = {term_for(word, MATERIALS) for word in [*re.split(r"[\W_]+", category), category[:2]]} - {None}
    return named.pop() if len(named) == 1 else None


def _close_up(pixels: Pixels, box: Floats) -> bytes:
    """Return a JPEG of a box and its surroundings."""
    size = np.array(pixels.shape[1::-1])
    sides = np.minimum(max(2 * (box[2:] - box[:2]).max(), _PICTURE_PX / 2), size).astype(int)
    left, top = corner = ((box[:2] + box[2:] - sides) / 2).clip(0, size - sides).astype(int)
    scale = _PICTURE_PX / sides.max()
    crop = cv2.resize(pixels[top : top + sides[1], left : left + sides[0]], None, fx=scale, fy=scale)
    first, last = ((box.reshape(2, 2) - corner) * scale).round().astype(int).tolist()
    return encode(np.asarray(cv2.rectangle(crop, first, last, _BOX_RGB), np.uint8), ".jpg", 80)


def _pictures(evidence: Evidence, source: ViewSource, rows: list[int]) -> dict[int, bytes]:
    """Return a close-up of each of these boxes, by row. Each view is rendered once, in order, to reuse tiles."""
    by_view = defaultdict(list)
    for row in sorted(rows):
        by_view[int(evidence.boxes.image_id[row])].append(row)

    def close_ups(view: int) -> dict[int, bytes]:
        taken = source.picture(evidence.views[view])
        return {row: _close_up(taken[0], evidence.boxes.xyxy[row]) for row in by_view[view]} if taken else {}

    views = list(by_view)
    batches = (views[first : first + _BATCH] for first in track(range(0, len(views), _BATCH), "Pictures"))
    return {row: jpeg for batch in batches for each in in_threads(close_ups, batch) for row, jpeg in each.items()}


def describe_candidates(
    candidates: Sequence[Candidate],
    evidence: Evidence,
    source: ViewSource,
    classes: Sequence[str] | None,
    material: Material | None,
) -> list[SurveyFinding]:
    """Return the candidates as numbered findings. `material` is used if a class name does not mention one."""
    names, ids, findings = dict(enumerate(classes or ["landslide"])), Counter[str](), []
    pictures, surface = _pictures(evidence, source, [each.best for each in candidates]), evidence.surface
    for number, each in enumerate(candidates, 1):
        class_id, outline = int(evidence.boxes.category_id[each.best]), shapely.from_wkb(to_wkb(each.outline))
        category, middle = names.get(class_id, f"class {class_id}"), each.outline.centroid
        area, view = area_m2(outline), evidence.views[evidence.boxes.image_id[each.best]]
        slope = surface.slope_aspect(middle.x, middle.y, max(sqrt(area / pi), 1)) if surface.has_relief else None
        ids[site_id := site_id_of("found", middle)] += 1
        finding = SurveyFinding(
            site_id=site_id if ids[site_id] == 1 else f"{site_id}-{ids[site_id]}",
            name=f"{'Synthetic finding' if source.synthetic else 'Finding'} {number}",
            category=category,
            confidence=round(each.confidence, 4),
            area_m2=round(area, 1),
            slope_deg=round(slope[0], 1) if slope else None,
            aspect_deg=round(slope[1], 1) if slope else None,
            seen_in=tuple(evidence.views[index].view_id for index in each.seen_in),
            views_able=each.views_able,
            material=_material_of(category) or material,
            outline=outline,
            view=replace(view, lon=middle.x, lat=middle.y, range_m=round(max(5 * sqrt(area), 150)), elevation_m=None),
            picture=pictures.get(each.best),
        )
        findings.append(finding)
    return findings
