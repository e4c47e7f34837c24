"""Turning fused candidates into the findings that a survey reports, with their area, slope and picture."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import pi, sqrt

import numpy as np
import shapely
from msgspec.structs import replace
from shapely.geometry.base import BaseGeometry

from yaop.detectors.protocol import Detector
from yaop.formats.inventory.site_rows import site_id_of
from yaop.formats.terms import MATERIALS, term_for
from yaop.geometry.frame import to_wkb
from yaop.geometry.ground_area import area_m2
from yaop.records.rows import Material, View
from yaop.survey.evidence import Candidate, Evidence
from yaop.survey.finding_pictures import close_ups
from yaop.survey.monitoring import PLANS
from yaop.survey.view_sources import ViewSource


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
    """A JPEG of it in its best view. In a very large survey, only the most confident findings have one."""
    outlined_by: str | None = None
    """The name of the model that drew the outline, or None if the outline is an estimate from boxes."""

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


def _rounded(candidates: Sequence[Candidate]) -> list[BaseGeometry]:
    """Return the outlines rounded as `to_wkb` does. That is slow, so it is used only where plain rounding fails."""
    outlines = np.array([each.outline for each in candidates], object)
    rounded = shapely.normalize(shapely.transform(outlines, lambda degrees: degrees.round(7)))
    spoilt = ~shapely.is_valid(rounded)
    rounded[spoilt] = [shapely.from_wkb(to_wkb(outline)) for outline in outlines[spoilt]]
    return list(rounded)


def describe_candidates(
    candidates: Sequence[Candidate],
    evidence: Evidence,
    source: ViewSource,
    detector: Detector,
    material: Material | None,
    pictured: int | None,
) -> list[SurveyFinding]:
    """Return the candidates as numbered findings. `material` is used if a class name does not mention one.

    The first `pictured` findings get a picture. With None, they all do.
    """
    names, ids, findings = dict(enumerate(detector.classes or ["landslide"])), Counter[str](), []
    pictures, surface, outlined = (
        close_ups(candidates[:pictured], evidence, source),
        evidence.surface,
        evidence.boxes.has_outline,
    )
    for number, (each, outline) in enumerate(zip(candidates, _rounded(candidates), strict=True), 1):
        class_id = int(evidence.boxes.category_id[each.best])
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
            picture=pictures.get(number - 1),
            outlined_by=detector.name if outlined[each.best] else None,
        )
        findings.append(finding)
    return findings
