"""Storing the blocks' results as they arrive, and joining them into the evidence for fusion."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.geometry.surface import Surface
from yaop.progress import log, track
from yaop.records.rows import View
from yaop.survey.block_search import Outcomes
from yaop.survey.blocks import Block, BlockResult, Bounds, Hole
from yaop.survey.box_casts import join_casts
from yaop.survey.evidence import Evidence
from yaop.survey.journal import Journal

_SNAP_DEG = 1e-8
"""Blocks' outlines are rounded to this (about 1 mm) when they are joined, which closes tiny gaps between them."""


@dataclass(frozen=True, eq=False)
class SearchResults:
    """The results of all the blocks together, before fusion."""

    evidence: Evidence
    ground: BaseGeometry
    """The part of the area that was surveyed."""
    searched: BaseGeometry
    with_data: BaseGeometry
    """`searched` is the ground of the finished blocks, in the area or not, and this is the part of it with data."""
    backdrops: list[tuple[Bounds, bytes]]
    """Each block's bounds and its imagery, as a JPEG."""
    skipped_views: int


def store_results(outcomes: Outcomes, count: int, journal: Journal) -> list[Hole]:
    """Add each of `count` blocks to the journal as it is finished, and return those that failed."""
    holes: list[Hole] = []
    with closing(outcomes):
        for block, outcome in track(outcomes, "Surveying", count):
            if isinstance(outcome, BlockResult):
                journal.add(block.name, outcome)
                continue
            if not holes:
                log.warning(f"block {block.name} failed, and the survey continues without it: {outcome.reason}")
            holes.append(outcome)
    return sorted(holes, key=lambda hole: hole.block)


def join_results(
    journal: Journal, blocks: Sequence[Block], surface: Surface, area: BaseGeometry, holes: list[Hole]
) -> SearchResults:
    """Join the finished blocks in their planned order, so that the order in which they finished has no effect."""
    done = [(block, journal.results[block.name]) for block in blocks if block.name in journal.results]
    views, bounds, found = list[View](), [np.empty((0, 4))], []
    for block, result in done:
        found.append((replace(result.boxes, image_id=result.boxes.image_id + len(views)), result.casts))
        views += [block.views[index] for index in result.drawn]
        bounds.append(result.bounds)
    grounds = shapely.from_wkb(np.array([result.ground for _, result in done], object))
    with_data = shapely.union_all(grounds, grid_size=_SNAP_DEG)
    ground = (with_data & area) - shapely.union_all([shapely.box(*hole.bounds) for hole in holes])
    return SearchResults(
        Evidence(surface, views, np.concatenate(bounds), *join_casts(found)),
        # Where two outlines only touch, their intersection includes a line, which is dropped.
        shapely.MultiPolygon([part for part in shapely.get_parts(ground) if part.area]),
        shapely.union_all([shapely.box(*block.bounds) for block, _ in done], grid_size=_SNAP_DEG),
        with_data,
        [(block.bounds, result.backdrop) for block, result in done if result.backdrop],
        sum(len(block.views) for block, _ in done) - len(views),
    )
