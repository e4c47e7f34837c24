"""Cutting candidates to the ground that has data, and so that no two of them overlap."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.geometry.camera import ground_sample_m
from yaop.geometry.mending import areas_of
from yaop.records.rows import View
from yaop.survey.block_results import SearchResults
from yaop.survey.blocks import Block
from yaop.survey.evidence import DEGREE_M, Candidate
from yaop.survey.view_sources import RenderedViews, ViewSource

_MIN_WITH_DATA = 0.5
"""A candidate with less than this fraction on data is dropped, because the detector took a gap for a landslide."""
_MIN_LEFT = 0.2
"""A candidate is dropped if its neighbours leave it less than this fraction of its area."""
_WIDTH_LIMITS_PX = (32, 2048)
"""The ground under a candidate is rendered in a picture whose width is within these limits."""
_GAP_DEG = 3e-7
"""Neighbours are cut this far apart (about 3 cm), so that rounding their coordinates cannot make them overlap."""


def _part_with_data(source: RenderedViews, view: View, outline: BaseGeometry) -> BaseGeometry:
    """Render the ground under an outline, as finely as a view does, and return the part that has data."""
    west, south, east, north = outline.buffer(_GAP_DEG).bounds
    side = max(east - west, north - south)
    width_px = int(np.clip(side * DEGREE_M / ground_sample_m(view), *_WIDTH_LIMITS_PX))
    around = Block("", (west, south, west + side, south + side), [view], width_px)
    return areas_of(outline & source.from_above(around, [view], np.empty((0, 4)))[0])


def on_data(found: Iterable[Candidate], results: SearchResults, source: ViewSource) -> list[Candidate]:
    """Cut the candidates to ground that has data. One that crosses the edge of the survey's area stays whole.

    Captured frames do not say where they have data, so their candidates are not cut.
    """
    if not isinstance(source, RenderedViews):
        return list(found)
    kept = []
    shapely.prepare([results.with_data, results.searched])
    for each in found:
        if results.with_data.covers(each.outline):
            kept.append(each)
            continue
        if results.searched.covers(each.outline):
            part = areas_of(each.outline & results.with_data)
        else:
            part = _part_with_data(source, results.evidence.views[0], each.outline)
        if part.area >= _MIN_WITH_DATA * each.outline.area:
            kept.append(each if part.equals(each.outline) else replace(each, outline=part))
    return kept


def without_overlaps(found: list[Candidate]) -> list[Candidate]:
    """Give shared ground to the smaller candidate, so that a small landslide in a corner of a large one's box stays."""
    outlines = np.array([each.outline for each in found], object)
    areas, cut = shapely.area(outlines), outlines.copy()
    rank = np.argsort(np.argsort(areas, kind="stable"))
    pairs = shapely.STRtree(outlines).query(outlines, "dwithin", _GAP_DEG)
    larger, smaller = pairs[:, rank[pairs[0]] > rank[pairs[1]]]
    for index, taken in zip(larger, shapely.buffer(outlines[smaller], _GAP_DEG, join_style="mitre"), strict=True):
        cut[index] = areas_of(cut[index] - taken)
    return [
        each if shape is each.outline else replace(each, outline=shape)
        for each, shape, area in zip(found, cut, areas, strict=True)
        if shape.area >= _MIN_LEFT * area
    ]
