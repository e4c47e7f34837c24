"""Telling from the geometry of matched features whether two images show the same ground.

One matched pair of frames is already a guess at the map between two images: a shift, a turn, a scale and maybe a flip.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from yaop.arrays import Floats, Floats32, Ints, Mask
from yaop.dataset.overlaps.features import MIRRORED, Descriptors, Features, working_scale
from yaop.dataset.overlaps.forest import Indices, squared_distance
from yaop.dataset.overlaps.overlap import Size, inverse
from yaop.kernels import kernel

ALIKE = 250**2
"""The squared distance up to which two descriptors, each 512 long, may be of one spot."""

_GUESSES = 40
_FEWEST_MATCHES = 4
_MOST_UNEVEN = 2.5
_STRETCH = 0.25
"""How far a point may land from where a guess puts it, as a part of its distance from the guess's own point."""


@kernel(inline="always")
def _turn(frame: Floats32, other: Floats32, flipped: bool) -> complex:
    """The turn and scale that take one frame to the other, as a complex factor."""
    angle = other[3] + frame[3] if flipped else other[3] - frame[3]
    return complex(math.cos(angle), math.sin(angle)) * float(other[2] / frame[2])


@kernel(inline="always")
def _carried(frame: Floats32, origin: Floats32, turn: complex, flipped: bool) -> complex:
    """Where a guess puts a point, measured from where it puts its own."""
    return complex(frame[0] - origin[0], origin[1] - frame[1] if flipped else frame[1] - origin[1]) * turn


@kernel(inline="always")
def _square(value: complex) -> float:
    return value.real**2 + value.imag**2


@kernel(inline="always")
def _lands(other: Floats32, origin: Floats32, carried: complex) -> bool:
    miss = complex(other[0] - origin[0], other[1] - origin[1]) - carried
    return bool(_square(miss) < _STRETCH**2 * _square(carried) + origin[2] ** 2)


@kernel(inline="always")
def _turns_agree(turn: complex, guess: complex) -> bool:
    return _square(turn - guess) < 0.35**2 * _square(guess)


@kernel()
def best_guesses(frames: Floats32, matches: Indices, flipped: Mask, starts: Ints) -> tuple[Ints, Ints]:
    """For each run of matches between two images, the match that most others agree with, and how many do."""
    best, votes = starts[:-1].copy(), np.zeros(len(starts) - 1, np.int64)
    for run in range(len(best)):
        start, end = starts[run], starts[run + 1]
        if end - start < 3:
            continue
        flip = flipped[start]
        turns = [_turn(frames[matches[at, 0]], frames[matches[at, 1]], flip) for at in range(start, end)]
        for guess in range(start, end, 1 + (end - start) // _GUESSES):
            origin, image, turn, count = frames[matches[guess, 0]], frames[matches[guess, 1]], turns[guess - start], 1
            for at in range(start, end):
                if _turns_agree(turns[at - start], turn):
                    carried = _carried(frames[matches[at, 0]], origin, turn, flip)
                    # SIFT gives one spot several angles, and those are no second witness.
                    count += _square(carried) > image[2] ** 2 and _lands(frames[matches[at, 1]], image, carried)
            if count > votes[run]:
                best[run], votes[run] = guess, count
    return best, votes


@kernel()
def _guided(
    frames: Floats32, looks: Descriptors, others: Floats32, other_looks: Descriptors, guess: Ints, flipped: bool
) -> Ints:
    """For each feature, the most alike of those in the other image that fit the guess, or -1."""
    origin, image = frames[guess[0]], others[guess[1]]
    turn, partners = _turn(origin, image, flipped), np.full(len(frames), -1)
    axes = np.exp(1j * others[:, 3]) * others[:, 2]
    for row in range(len(frames)):
        frame = frames[row]
        carried, least = _carried(frame, origin, turn, flipped), ALIKE
        axis = complex(math.cos(frame[3]), -math.sin(frame[3]) if flipped else math.sin(frame[3])) * frame[2] * turn
        for other in range(len(others)):
            if _turns_agree(axes[other], axis) and _lands(others[other], image, carried):
                distance = squared_distance(looks[row], other_looks[other])
                if distance < least:
                    partners[row], least = other, distance
    return partners


@dataclass(frozen=True, eq=False)
class Alignment:
    """A map from one image's pixels to another's, and the evidence for it."""

    transform: Floats
    matches: int
    """Distinct spots that it takes to within two working pixels of their partners."""
    matched_share: float
    """Of the features in the common part. Two stretches of one road match in a few; the same ground, in many."""


def _count_inside(features: Features, transform: Floats, size: Size) -> int:
    landed = features["frame"][:, :2] @ transform[:, :2].T + transform[:, 2]
    return int(((landed > 0) & (landed < size)).all(axis=1).sum())


def align(first: Features, second: Features, sizes: tuple[Size, Size], guess: Ints, flipped: bool) -> Alignment | None:
    """Grow a guess, given as the row of a feature in each image, into an affine map. None if it leads nowhere."""
    frames, others = np.ascontiguousarray(first["frame"]), np.ascontiguousarray(second["frame"])
    looks = np.ascontiguousarray(first["descriptor"][:, MIRRORED] if flipped else first["descriptor"])
    partners = _guided(frames, looks, others, np.ascontiguousarray(second["descriptor"]), guess, flipped)
    source, target = frames[partners >= 0, :2], others[partners[partners >= 0], :2]
    if len(source) < _FEWEST_MATCHES:
        return None
    tolerance = 2 / working_scale(*sizes[1])
    found, fits = cv2.estimateAffine2D(source.copy(), target.copy(), ransacReprojThreshold=tolerance, maxIters=300)
    matches = len(np.unique(target[fits.ravel() > 0].round(), axis=0))
    if found is None or matches < _FEWEST_MATCHES or not np.isfinite(found).all():
        return None
    transform = np.asarray(found, np.float64)
    longer, shorter = np.linalg.svd(transform[:, :2], compute_uv=False)
    if longer >= _MOST_UNEVEN * shorter:
        return None
    common = min(_count_inside(first, transform, sizes[1]), _count_inside(second, inverse(transform), sizes[0]))
    return Alignment(transform, matches, matches / max(common, 1))
