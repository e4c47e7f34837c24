"""Fusing the outlines of many views: joining the pieces that the views voted for into whole landslides."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Ints
from yaop.geometry.sampling import without_specks
from yaop.kernels import THREADS, in_threads
from yaop.progress import track
from yaop.survey.cell_votes import TILE, CellGrid, cast_votes
from yaop.survey.evidence import Candidate, Evidence
from yaop.survey.outline_pieces import Piece, TilePieces, find_pieces

_MIN_HELD = 1 / 3
"""A view has found a landslide if its outlines hold this fraction of what it sees of it."""
_MIN_SEEN = 0.1
"""A view is counted as able to see a landslide if its votes on it weigh this fraction of the best view's."""
_SPECK_CELLS, _SPECK_FRACTION = 6, 0.005
"""Parts and holes below either size are dropped. They are what remains where the views' outlines differ."""
_SMOOTHING = 0.9
"""An outline is straightened by up to this many cells, which removes the steps of the grid."""


def _pieces(evidence: Evidence, grid: CellGrid, rows: Ints) -> list[Piece]:
    """Return the pieces of all the tiles. Pieces that share a cell on the rim of two tiles touch each other."""
    tiles, pieces = grid.tiles(evidence.casts["envelope"][rows]), list[Piece]()
    rims: dict[tuple[int, int, str], Ints] = {}

    def fused(corner: tuple[int, int]) -> TilePieces:
        return find_pieces(cast_votes(evidence, grid, corner, rows[tiles[corner]]), evidence.boxes.image_id, corner)

    waiting = iter(track(list(tiles), "Fusing"))
    while corners := list(islice(waiting, 4 * THREADS)):
        for (col, row), tile in zip(corners, in_threads(fused, corners), strict=True):
            first_col, first_row, last_col, last_row = np.where(tile.rims < 0, -1, tile.rims + len(pieces))
            pieces += tile.pieces
            for side, own in (("west", first_col), ("south", first_row)):
                shared = zip(own.tolist(), rims.pop((col, row, side), []), strict=False)
                for (one, other), length in Counter(pair for pair in shared if min(pair) >= 0).items():
                    pieces[one].touch(pieces[other], length, 0)
            ahead = {(col + TILE, row, "west"): last_col, (col, row + TILE, "south"): last_row}
            rims |= {rim: cells for rim, cells in ahead.items() if rim[:2] in tiles}
    return pieces


def _take_in(piece: Piece, other: Piece) -> None:
    piece.polygons += other.polygons
    for totals, added in ((piece.by_view, other.by_view), (piece.by_row, other.by_row)):
        for key, weight in added.items():
            totals[key] = totals.get(key, 0) + weight
    for neighbour, length in other.contacts.items():
        del neighbour.contacts[other], neighbour.drawn[other]
        if neighbour is not piece:
            piece.touch(neighbour, length, other.drawn[neighbour])


def _joined(pieces: list[Piece], are_one: Callable[[Piece, Piece], bool]) -> list[Piece]:
    """Join those of these pieces that touch and are one landslide, starting with the longest boundaries."""
    whole = {piece: piece for piece in pieces}
    pairs = [(length, one, other) for one in pieces for other, length in one.contacts.items() if other in whole]
    for _, one, other in sorted(pairs, key=lambda pair: -pair[0]):
        while whole[one] is not one or whole[other] is not other:
            one, other = whole[one], whole[other]
        if one is not other and are_one(one, other):
            # Adding the smaller to the larger keeps the time nearly linear for a landslide of very many pieces.
            one, other = sorted((one, other), key=lambda piece: -len(piece.by_row))
            _take_in(one, other)
            whole[other] = one
    return [piece for piece in pieces if whole[piece] is piece]


def _meet_at_a_seam(one: Piece, other: Piece) -> bool:
    return 2 * one.drawn[other] < one.contacts[other]


def _main_outlines(evidence: Evidence, piece: Piece) -> dict[int, int]:
    """Return, for each view that found a piece, the row of the outline that holds most of it."""
    main, held = dict[int, int](), dict[int, float]()
    for row in sorted(piece.by_row, key=piece.by_row.__getitem__):
        main[view := int(evidence.boxes.image_id[row])] = row
        held[view] = held.get(view, 0) + piece.by_row[row]
    return {view: row for view, row in main.items() if held[view] >= _MIN_HELD * piece.by_view[view]}


def _confidence(evidence: Evidence, piece: Piece) -> float:
    """Return the weighted median of the views' scores. A view that missed the piece counts as 0."""
    missing = sum(piece.by_view.values()) / 2
    for score, view in sorted(
        (-evidence.boxes.score[row], view) for view, row in _main_outlines(evidence, piece).items()
    ):
        if (missing := missing - piece.by_view[view]) <= 0:
            return float(-score)
    return 0.0


def _outlined_together(evidence: Evidence, one: Piece, other: Piece) -> bool:
    """Return whether the views that put two pieces in one outline outweigh those that give each its own."""
    first, second = _main_outlines(evidence, one), _main_outlines(evidence, other)
    weights = {view: min(one.by_view[view], other.by_view[view]) for view in first if view in second}
    return sum(weight if first[view] == second[view] else -weight for view, weight in weights.items()) > 0


def _shape(piece: Piece) -> BaseGeometry:
    if len(piece.polygons) == 1 and not shapely.get_num_interior_rings(piece.polygons[0]):
        return piece.polygons[0]
    shape = shapely.union_all(piece.polygons)
    largest = float(shapely.area(shapely.get_parts(shape)).max())
    return without_specks(shape, min(max(_SPECK_CELLS, _SPECK_FRACTION * shape.area), largest))


def fuse_outlines(evidence: Evidence, min_score: float) -> Iterator[Candidate]:
    """Yield the landslides to which at least half of the views, by weight, give an outline of `min_score` or more."""
    boxes = evidence.boxes
    rows = np.flatnonzero(boxes.has_outline & (boxes.score >= min_score))
    grid = CellGrid.of(evidence)
    pieces = _pieces(evidence, grid, rows[np.argsort(-boxes.score[rows], kind="stable")])
    pieces = [piece for piece in _joined(pieces, _meet_at_a_seam) if _confidence(evidence, piece) > 0]
    # The parts of one outline may lie apart, in different tiles. They are neighbours whose boundary has no length.
    holding: dict[int, Piece] = {}
    for piece in pieces:
        if (other := holding.setdefault(max(piece.by_row, key=piece.by_row.__getitem__), piece)) is not piece:
            piece.touch(other, 0, 0)
    pieces = _joined(pieces, lambda one, other: _outlined_together(evidence, one, other))
    shapes = shapely.simplify(np.array([_shape(piece) for piece in pieces], object), _SMOOTHING)
    for piece, shape in zip(pieces, grid.in_degrees(shapes), strict=True):
        if confidence := _confidence(evidence, piece):
            main, least = _main_outlines(evidence, piece), _MIN_SEEN * max(piece.by_view.values())
            able = [view for view, weight in piece.by_view.items() if weight >= least or view in main]
            best = max(main.values(), key=lambda row: piece.by_row[row] * boxes.score[row])
            yield Candidate(shape, confidence, best, np.array(sorted(main), np.int64), len(able))
