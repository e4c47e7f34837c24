"""Turning the votes in one tile into pieces of landslides, and finding which pieces touch."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

import numpy as np
import shapely
from scipy.sparse import csr_array
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Bools, Floats, Ints
from yaop.geometry.pixel_edges import pixel_polygons
from yaop.survey.cell_votes import TILE, Votes

_MIN_SHARED = 0.3
"""Outlines of two views can be one landslide if they share this fraction of the smaller, where both views see."""


@dataclass(eq=False)
class Piece:
    """Ground that the views take for one landslide or for a part of one. Pieces grow by taking in others."""

    polygons: list[BaseGeometry] = field(default_factory=list)
    """Its shape, in cells of the grid."""
    by_view: dict[int, float] = field(default_factory=dict)
    """The total weight of each view's votes on its cells, for or against."""
    by_row: dict[int, float] = field(default_factory=dict)
    """The total weight of the votes that each outline gave to its cells."""
    contacts: "Counter[Piece]" = field(default_factory=Counter)
    """The length, in cells, of its boundary with each neighbour."""
    drawn: "Counter[Piece]" = field(default_factory=Counter)
    """How much of that length some view drew. The rest is the edge of a frame, of a tile or of hidden ground."""

    def touch(self, other: "Piece", length: int, drawn: int) -> None:
        """Add to the boundary between two pieces."""
        for one, neighbour in ((self, other), (other, self)):
            one.contacts[neighbour] += length
            one.drawn[neighbour] += drawn


@dataclass(frozen=True, eq=False)
class TilePieces:
    """The pieces of one tile."""

    pieces: list[Piece]
    rims: Ints
    """The index of the piece, or -1, at each cell of its first column, first row, last column and last row."""


def _table(rows: Ints, columns: Ints, values: Floats | Ints | Bools, shape: tuple[int, int]) -> csr_array:
    """Return a sparse table with the sum of the values in each row and column."""
    return csr_array((values, (rows, columns)), shape, np.float64)


def _groups(holds: csr_array, sees: csr_array, view_of: Ints) -> Ints:
    """Return a group for each outline. Those that agree best join first, but never two of one view."""
    shared, seen = (holds.T @ holds).tocoo(), (holds.T @ sees).toarray()
    first, second = shared.row, shared.col
    sizes = np.array([seen[first, view_of[second]], seen[second, view_of[first]]])
    pairs = np.flatnonzero((first < second) & (shared.data > _MIN_SHARED * sizes.min(axis=0)))
    # An outline around two landslides shares much ground with each, so the IoU must count for more than that area.
    agreement = shared.data * (shared.data / (sizes.sum(axis=0) - shared.data)) ** 4
    pairs = pairs[np.lexsort((second[pairs], first[pairs], -agreement[pairs]))]
    group, members = list(range(len(view_of))), [{view: number} for number, view in enumerate(view_of.tolist())]
    for one, other in zip(first[pairs].tolist(), second[pairs].tolist(), strict=True):
        kept, added = members[group[one]], members[group[other]]
        if kept is not added and kept.keys().isdisjoint(added):
            kept |= added
            for number in added.values():
                group[number] = group[one]
    return np.array(group)


def _chosen_groups(holds: csr_array, group: Ints) -> Ints:
    """Return for each cell the group with the most outlines on it, or -1. In a tie, the smaller outlines win.

    The votes' weights are not used here. They would part two neighbours along the line where two views weigh the same.
    """
    outlines, chosen = len(group), np.full(holds.shape[0], -1)
    tally = holds @ _table(np.arange(outlines), group, 1 + 1e-3 / (holds.sum(axis=0) + 1), (outlines, outlines))
    if len(held := np.flatnonzero(lengths := np.diff(tally.indptr))):
        best = tally.data == np.maximum.reduceat(tally.data, tally.indptr[held]).repeat(lengths[held])
        chosen[held] = np.maximum.reduceat(np.where(best, tally.indices, -1), tally.indptr[held])
    return chosen


def _agreed_groups(votes: Votes, said: csr_array, view_of: Ints) -> Ints:
    """Return for each cell the group of outlines that it belongs to, or -1 if the views vote it down."""
    held, cells, outlines = votes.outline >= 0, said.shape[0], len(votes.rows)
    holds = _table(votes.cell[held], votes.outline[held], held[held], (cells, outlines))
    group = _groups(holds, said.sign(), view_of)
    group_of = _chosen_groups(holds, group)
    # A view that missed a landslide lowers its confidence later, but has no say in its shape.
    takes_part = np.zeros((len(votes.views), outlines), bool)
    takes_part[view_of, group] = True
    against = ~held & takes_part[votes.view, group_of[votes.cell]]
    return np.where(np.bincount(votes.cell, votes.weight * (held * 1.0 - against), cells) > 0, group_of, -1)


def _add_weights(pieces: list[Piece], piece_of: Ints, votes: Votes) -> None:
    """Add up the votes on each piece. The tile's last row and column are left to the next tiles."""
    piece_of = piece_of.copy()
    piece_of[votes.cell_at[TILE]] = piece_of[votes.cell_at[:, TILE]] = -1
    piece = piece_of[votes.cell]

    def totals(voter: Ints, names: Ints) -> Iterator[tuple[int, int, float]]:
        chosen = (piece >= 0) & (voter >= 0)
        table = _table(piece[chosen], voter[chosen], votes.weight[chosen], (len(pieces), len(names))).tocoo()
        return zip(table.row.tolist(), names[table.col].tolist(), table.data.tolist(), strict=True)

    for index, view, weight in totals(votes.view, votes.views):
        pieces[index].by_view[view] = weight
    for index, row, weight in totals(votes.outline, votes.rows):
        pieces[index].by_row[row] = weight


def _add_polygons(pieces: list[Piece], piece_at: Ints, corner: tuple[int, int]) -> None:
    """Trace the pieces. Those that do not touch are traced together, which is much quicker than one by one."""
    turns: dict[Piece, int] = {}
    for piece in pieces:
        taken = {turns.get(neighbour) for neighbour in piece.contacts}
        turns[piece] = next(turn for turn in count() if turn not in taken)
    turn_at = np.array([*turns.values(), -1], np.int16)[piece_at]
    for turn in sorted(set(turns.values())):
        polygons = pixel_polygons(turn_at == turn, *corner)
        first_cells = shapely.get_coordinates(shapely.get_point(shapely.get_exterior_ring(polygons), 0)) - corner
        cols, rows = first_cells.astype(np.int64).T
        for index, polygon in zip(piece_at[rows, cols].tolist(), polygons, strict=True):
            pieces[index].polygons.append(polygon)


def _add_contacts(pieces: list[Piece], piece_at: Ints, cell_at: Ints, said: csr_array) -> None:
    """Record the boundaries between pieces. A view drew one if it sees both sides and says different things of them."""
    at, places = piece_at.ravel(), np.flatnonzero(piece_at >= 0)
    west, south = places[places % (TILE + 1) < TILE], places[places < TILE * (TILE + 1)]
    sides = np.array([np.r_[west, south], np.r_[west + 1, south + TILE + 1]])
    sides = sides[:, (at[sides[1]] >= 0) & (at[sides[0]] != at[sides[1]])]
    one, other = (said[cells] for cells in cell_at.ravel()[sides])
    drawn = (one * other.sign() != other * one.sign()).sum(axis=1) > 0
    for (first, second, is_drawn), length in Counter(zip(*at[sides].tolist(), drawn.tolist(), strict=True)).items():
        pieces[first].touch(pieces[second], length, length * is_drawn)


def find_pieces(votes: Votes, view_of_row: Ints, corner: tuple[int, int]) -> TilePieces:
    """Return the pieces in the tile that starts at `corner`. `view_of_row` has the view of each row of the evidence."""
    # This has 0 where a view does not see a cell, 1 where it finds nothing, and a higher number for each outline.
    said = _table(votes.cell, votes.view, votes.outline + 2, (int(votes.cell_at.max()) + 1, len(votes.views)))
    group_of = _agreed_groups(votes, said, np.searchsorted(votes.views, view_of_row[votes.rows]))
    # The -1 at the end is what the number -1 finds, for a cell or a group that is none.
    groups, numbered = np.unique(group_of[group_of >= 0]), np.full(len(votes.rows) + 1, -1, np.int64)
    numbered[groups] = np.arange(len(groups))
    pieces, piece_of = [Piece() for _ in groups], numbered[np.r_[group_of, -1]]
    piece_at = piece_of[votes.cell_at]
    _add_weights(pieces, piece_of, votes)
    _add_contacts(pieces, piece_at, votes.cell_at, said)
    _add_polygons(pieces, piece_at[:TILE, :TILE], corner)
    return TilePieces(pieces, np.array([piece_at[:, 0], piece_at[0], piece_at[:, TILE], piece_at[TILE]]))
