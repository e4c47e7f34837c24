"""A survey's scores against an inventory, and how they improve with each extra view of a cell."""

from collections.abc import Callable

import numpy as np
import shapely

from yaop.metrics.precision_recall import best_f1_threshold
from yaop.survey.area_scores import assess_area
from yaop.survey.evidence import Candidate, Evidence
from yaop.survey.inventory_matching import InventoryMatcher, InventoryMatches, MatchScores
from yaop.survey.survey_results import Assessment, UnscoredGround, ViewCountScores

_MAX_DIRECTIONS = 8
"""Views with more pairs of tilt and heading than this are not a regular grid, so they get no scores by view."""
_MANY_SITES, _MIN_SPAN = 20, 0.5
"""If this many sites span less than this fraction of the ground, probably only a part of the ground was mapped."""


def _why_no_score(matcher: InventoryMatcher, mapped_given: bool) -> str | None:
    if not matcher.counted.any() and (matcher.seen.any() or (matcher.seen_km2 and not matcher.area_km2)):
        return "the model was trained or validated on all the mapped landslides here. Survey another mapped area."
    if not matcher.area_km2:
        return "none of the mapped area was surveyed. Check that --mapped and --area overlap."
    if mapped_given:
        return None
    advice = "Use --mapped to give the area where the inventory is complete."
    if not matcher.counted.any():
        return f"the inventory has no site on the surveyed ground, which may never have been mapped. {advice}"
    span = (matcher.mapped & shapely.box(*shapely.total_bounds(matcher.sites))).area / matcher.mapped.area
    if len(matcher.sites) >= _MANY_SITES and span < _MIN_SPAN:
        return f"the inventory spans only {span:.0%} of the ground, and the rest may never have been mapped. {advice}"
    return None


def unscored_ground(matcher: InventoryMatcher, *, mapped_given: bool) -> UnscoredGround:
    """Count the sites and ground that are not scored, and say why if too little remains for a score."""
    outside = ~(matcher.counted | matcher.seen)
    reason = _why_no_score(matcher, mapped_given)
    return UnscoredGround(int(matcher.seen.sum()), matcher.seen_km2, int(outside.sum()), reason)


def assess(
    matcher: InventoryMatcher,
    found: list[Candidate],
    evidence: Evidence,
    fuse: Callable[[Evidence], list[Candidate]],
    min_score: float,
) -> tuple[Assessment, InventoryMatches]:
    """Score `found`, which is `fuse(evidence)`. Then fuse and score the first view of each cell, the first two, etc."""

    def scored(candidates: list[Candidate]) -> tuple[InventoryMatches, MatchScores, float | None]:
        matches = matcher.match([each.outline for each in candidates])
        confidences = np.array([each.confidence for each in candidates])
        best = best_f1_threshold(confidences, matches.hit, matches.false_alarm, int(matcher.counted.sum()))
        # Nothing is known about findings below the survey's threshold, so a lower one is never recommended.
        return matches, matcher.scores(matches), best and max(best, float(confidences.min(initial=min_score)))

    matches, scores, best_min_score = of_all = scored(found)
    # Sorting by tilt first adds views from every side before a second tilt from the same side.
    own = [(view.tilt, view.heading) for view in evidence.views]
    directions, gains = sorted(set(own)), []
    for count, (tilt, heading) in enumerate(directions if 1 < len(directions) <= _MAX_DIRECTIONS else [], 1):
        chosen = np.array([direction <= (tilt, heading) for direction in own])
        of_these = of_all if chosen.all() else scored(fuse(evidence.only(chosen)))
        gains.append(ViewCountScores(count, f"heading {heading:g}, tilt {tilt:g}", *of_these[1:]))
    assessment = Assessment(
        mapped_km2=matcher.area_km2,
        sites=int(matcher.counted.sum()),
        by_envelope=scores,
        by_any_overlap=matcher.scores(matcher.match([each.outline for each in found], any_overlap=True)),
        by_area=assess_area(matcher, found, min_score),
        best_min_score=best_min_score,
        gains=gains,
    )
    return assessment, matches
