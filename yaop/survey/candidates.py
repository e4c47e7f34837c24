"""Fusing the detections of many views into one candidate for each landslide."""

from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np
import shapely

from yaop.capture.camera_settings import MULTI
from yaop.fusion.clustering import Clusters, cluster_boxes
from yaop.fusion.wbf import fused_confidence
from yaop.geometry.box_math import area
from yaop.progress import track
from yaop.survey.agreed_outline import agreed_outline
from yaop.survey.association import associate, boxed_separately, priority
from yaop.survey.evidence import Candidate, Evidence
from yaop.survey.outline_fusion import fuse_outlines
from yaop.survey.trimming import without_overlaps

Fusion = Literal["ground", "paper"]
Trimmer = Callable[[Iterable[Candidate]], list[Candidate]]

_PAPER_IOU = 0.5
"""The IoU at which the OMV-HDL paper fuses boxes."""
_DUPLICATE_OVERLAP = 0.5
"""Two outlines that share more than this fraction of their area are taken to be one landslide."""


def _without_duplicates(evidence: Evidence, found: list[Candidate]) -> list[Candidate]:
    """Drop the later of two candidates that mostly overlap.

    Overlap is measured over the smaller outline, or by IoU if the views box the two separately.
    """
    outlines = np.array([each.outline for each in found], object)
    classes = evidence.boxes.category_id[[each.best for each in found]]
    pairs = shapely.STRtree(outlines).query(outlines, "intersects")
    weaker, stronger = pairs[:, (pairs[0] > pairs[1]) & (classes[pairs[0]] == classes[pairs[1]])]
    shared, sizes = shapely.area(shapely.intersection(outlines[weaker], outlines[stronger])), shapely.area(outlines)
    dropped = set()
    for one, other, both in sorted(zip(weaker.tolist(), stronger.tolist(), shared.tolist(), strict=True)):
        if other not in dropped and both > _DUPLICATE_OVERLAP * min(sizes[one], sizes[other]):
            apart = boxed_separately(set(found[one].seen_in.tolist()), set(found[other].seen_in.tolist()))
            if not apart or both > _DUPLICATE_OVERLAP * (sizes[one] + sizes[other] - both):
                dropped.add(one)
    return [each for index, each in enumerate(found) if index not in dropped]


def _by_confidence(found: list[Candidate]) -> list[Candidate]:
    return sorted(found, key=lambda each: (-each.confidence, each.best))


def _fuse_boxes(evidence: Evidence, min_score: float) -> list[Candidate]:
    """Fuse the boxes that have no outline. The confidence is the mean over the views that could see the landslide."""
    found = []
    for rows in track(associate(evidence, min_score), "Fusing"):
        if (agreed := agreed_outline(evidence, rows, min_score)) is None:
            continue
        own, (outline, able_views) = evidence.boxes[rows], agreed
        # A view that shows only a corner of the landslide does not vote, unless no other view has a box.
        votes = np.isin(own.image_id, able_views)
        votes |= not votes.any()
        able = len(np.union1d(able_views, own.image_id[votes]))
        cluster = Clusters(own.xyxy[:1], np.zeros(1, np.int64), np.zeros(len(own), np.int64))
        if (confidence := float(fused_confidence(cluster, own.score, able, votes)[0])) >= min_score:
            best = rows[np.argmax(priority(evidence, rows) * area(own.xyxy) ** 0.25 * votes)]
            found.append(Candidate(outline, confidence, int(best), own.image_id[votes], able))
    return found


def fuse_on_ground(evidence: Evidence, min_score: float, on_data: Trimmer = list) -> list[Candidate]:
    """Return the candidates whose confidence reaches `min_score`, the most confident first. No two overlap.

    `on_data` cuts candidates to the ground that has data. That comes first, so that none is lost to a gap's box.
    """
    outlined = evidence.boxes.has_outline
    found = _by_confidence(on_data(fuse_outlines(evidence, min_score))) if outlined.any() else []
    if not outlined.all():
        found = _without_duplicates(evidence, found + _by_confidence(on_data(_fuse_boxes(evidence, min_score))))
    return without_overlaps(_by_confidence(found))


def fuse_as_paper(evidence: Evidence, min_score: float) -> list[Candidate]:
    """Fuse as the OMV-HDL paper does: drop weak boxes, cast two corners of each, and apply WBF over six views."""
    rows = np.flatnonzero((evidence.boxes.score >= min_score) & (area(evidence.casts["corners"]) > 0))
    own = evidence.boxes[rows]
    voters = min(len({(view.heading, view.tilt) for view in evidence.views}), len(MULTI))
    clusters = cluster_boxes(evidence.casts["corners"][rows], own.score, own.category_id, min_overlap=_PAPER_IOU)
    confidences = fused_confidence(clusters, own.score, voters).tolist()
    views = [np.unique(own.image_id[members]) for members in clusters.members()]
    return _by_confidence(
        [
            Candidate(shapely.box(*corners), confidence, int(best), seen_in, max(voters, len(seen_in)))
            for corners, confidence, best, seen_in in zip(
                clusters.xyxy, confidences, rows[clusters.best], views, strict=True
            )
        ]
    )


FUSIONS: dict[Fusion, Callable[[Evidence, float], list[Candidate]]] = {"ground": fuse_on_ground, "paper": fuse_as_paper}
