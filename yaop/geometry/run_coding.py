"""Reading, checking and writing COCO's compressed run lengths. pycocotools reads them without any check.

A mask's runs go down each column in turn, and the first is of background. From the fourth on, each is stored as its
difference from the run two before it. A number is written five bits to a character, lowest first, counted from "0".
The character's sixth bit says that more follow, and the last character's fifth bit is the sign.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from yaop.arrays import Bools, Floats, Ints
from yaop.kernels import kernel

MOST_PIXELS = 2**29 - 1
"""The largest image whose runs fit in six characters. pycocotools reads longer numbers wrongly."""
_LONGEST_BITS = 30

_Text = NDArray[np.uint8]


class RunMeasures(NamedTuple):
    """What the run lengths of N masks say."""

    sound: Bools
    """Whether the text is well formed, and its runs cover the image exactly. Only then is it safe for pycocotools."""
    xyxy: Floats
    """The box around the mask's pixels. It is all zeros if there are none."""
    area: Floats


@kernel()
def _decode(text: _Text, runs: Ints) -> int:
    """Fill `runs`, and return their number. Return 0 if the text is malformed or a run is negative."""
    count, value, bits = 0, 0, 0
    for character in text:
        code = np.int64(character) - 48
        if code < 0 or code > 63 or bits == _LONGEST_BITS:
            return 0
        value |= int(code & 31) << bits
        bits += 5
        if code < 32:
            value -= int(code >> 4) << bits
            runs[count] = value + (runs[count - 2] if count > 2 else 0)
            if runs[count] < 0:
                return 0
            count, value, bits = count + 1, 0, 0
    return 0 if bits else count


@kernel()
def _measure(text: _Text, starts: Ints, sizes: Ints, runs: Ints) -> tuple[Bools, Floats, Floats]:
    sound, xyxy, area = np.zeros(len(sizes), np.bool_), np.zeros((len(sizes), 4)), np.zeros(len(sizes))
    for mask in range(len(sizes)):
        height, width = sizes[mask, 0], sizes[mask, 1]
        if min(height, width) < 1 or height > MOST_PIXELS // width:
            continue
        count = _decode(text[starts[mask] : starts[mask + 1]], runs)
        place, left, top, right, bottom = 0, width, height, 0, 0
        for index in range(count):
            if index & 1 and runs[index]:
                column, row = divmod(place, height)
                wraps = row + runs[index] > height
                left, right = min(left, column), (place + runs[index] - 1) // height + 1 if wraps else column + 1
                top, bottom = (0, height) if wraps else (min(top, row), max(bottom, row + runs[index]))
                area[mask] += runs[index]
            place += runs[index]
            if place > height * width:
                break
        sound[mask] = place == height * width and count <= place + 1
        if area[mask]:
            xyxy[mask, 0], xyxy[mask, 1], xyxy[mask, 2], xyxy[mask, 3] = left, top, right, bottom
    return sound, xyxy, area


@kernel()
def _encode(runs: Ints) -> _Text:
    text, length = np.empty(13 * len(runs), np.uint8), 0
    for index in range(len(runs)):
        value, more = runs[index] - (runs[index - 2] if index > 2 else 0), True
        while more:
            more = value < -16 or value > 15
            text[length] = 48 + (value & 31) + 32 * more
            value, length = value >> 5, length + 1
    return text[:length]


def measure_runs(counts: Sequence[bytes], sizes: ArrayLike) -> RunMeasures:
    """Check and measure many compressed masks, given the height and width of each. Any bytes are safe to give."""
    starts = np.cumsum([0, *map(len, counts)], dtype=np.int64)
    room = np.empty(np.diff(starts).max(initial=0), np.int64)
    text = np.frombuffer(b"".join(counts), np.uint8)
    return RunMeasures(*_measure(text, starts, np.array(sizes, np.int64).reshape(-1, 2), room))


def decode_runs(counts: bytes) -> Ints:
    """Return the lengths of one mask's runs. There are none if the text is malformed."""
    runs = np.empty(len(counts), np.int64)
    return runs[: _decode(np.frombuffer(counts, np.uint8), runs)]


def encode_runs(runs: ArrayLike) -> bytes:
    """Return the compressed text of one mask's run lengths. It does not check them."""
    return _encode(np.ascontiguousarray(runs, np.int64)).tobytes()
