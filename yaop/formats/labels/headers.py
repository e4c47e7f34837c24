"""The size of an ordinary JPEG, without Pillow, whose parsing would be a third of an import's time."""

import struct

from yaop.formats.pictures import MAX_PIXELS, Picture, probe

_FRAMES = (0xC0, 0xC1, 0xC2)
# JFIF, the colour profile, Photoshop's and Adobe's notes, comments and the coding tables: none turns the image.
_HARMLESS = frozenset({0xE0, 0xE2, 0xED, 0xEE, 0xFE, 0xDB, 0xC4, 0xDD})
_SCAN = 0xDA


def quick_probe(data: bytes, place: object) -> Picture:
    """What `probe` says. Anything but a whole 8-bit JPEG with no EXIF or XMP is left to it."""
    if data[:2] == b"\xff\xd8" and data[-2:] == b"\xff\xd9":
        at, width, height = 2, 0, 0
        while at + 10 < len(data) and data[at] == 0xFF:
            marker, length, bits, rows, columns, bands = struct.unpack_from(">BHBHHB", data, at + 1)
            if marker == _SCAN and 0 < width * height <= MAX_PIXELS:
                return Picture(width, height, ".jpg", 1)
            if marker in _FRAMES and bits == 8 and bands in (1, 3):
                width, height = columns, rows
            elif marker not in _HARMLESS:
                break
            at += 2 + length
    return probe(data, place)
