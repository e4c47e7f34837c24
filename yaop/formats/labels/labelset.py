"""What every reader returns: a source's images and boxes, with notes on the flaws that it met."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from yaop.arrays import Bools
from yaop.errors import InputError
from yaop.formats.cells import parse_number
from yaop.formats.labels.file_batches import read_listed
from yaop.formats.labels.folder_layout import is_absolute, tidy
from yaop.formats.pictures import Picture
from yaop.records.boxes import Boxes
from yaop.records.class_names import class_key, class_name
from yaop.records.outline_column import Outlines
from yaop.records.rows import Colouring, Split

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry

    from yaop.geometry.tracing import RunLengths

MAX_COORDINATE_PX = 1e9
"""No real image comes near this size, so a larger coordinate means a damaged file."""
NOTHING_HERE = "nothing-here"
"""The tag or class with which a person confirms, in another tool, that an image has no landslide."""


class SourceImage(Struct, gc=False):
    """One image of a source. A reader fills in what the labels say, and later steps add the file and its facts."""

    place: str
    """The label file, as messages name it."""
    path: str
    """The image's path from the source's root, according to the labels. Its suffix may be that of the label file."""
    width_px: int = 0
    height_px: int = 0
    """The size that the labels declare, or 0 if they declare none."""
    name: str | None = None
    """The image's name, if the format gives one."""
    id: int | None = None
    split: Split | None = None
    reviewed: bool = True
    licence: str | None = None
    credit: str | None = None
    synthetic: bool = False
    other_path: str | None = None
    """A second path, which is tried if there is no image at `path`."""
    embedded: Callable[[], bytes] | None = None
    """Reads the image from the label file, in formats that can hold it there."""
    file: str | None = None
    """The image's path on disk, once it has been found."""
    picture: Picture | None = None
    """The facts in the image's header, once it has been read."""
    blob: str | None = None
    unmapped: "BaseGeometry | None" = None
    """Ground that nobody mapped or that has no data. It is in pixels of the declared size until the image is read."""
    footprint: bytes | None = None
    colouring: Colouring | None = None
    sent_unlabelled: bool = False
    """Whether the image was exported to be labelled in another tool."""
    confirmed: bool = False
    """Whether a person said in that tool that the image is finished, even if it has no labels."""

    @property
    def image_place(self) -> str:
        """How messages name the image."""
        return self.file or f"the image in {self.place}"

    def read(self) -> bytes | None:
        """Return the image's bytes, or None if the image was not found."""
        if self.file is None:
            return self.embedded() if self.embedded else None
        return read_listed(self.file)


def listed_entry(place: str, folder: str, file_name: str, width_px: int, height_px: int) -> SourceImage:
    """Return the entry of an image that a label file in `folder` lists by name."""
    path = tidy(file_name)
    name = None if is_absolute(file_name) else path.removeprefix("images/")
    return SourceImage(place, f"{folder}/{path}" if folder else path, width_px, height_px, name)


class ConversionNotes:
    """The flaws that an import or an export met, counted by kind, so that a flaw in every file takes one line."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, object] = {}
        self.aliases: dict[str, str] = {}
        """The path of each unpacked archive, under the path of its temporary folder."""

    def add(self, finding: str, example: object, count: int = 1) -> None:
        """Count a finding, and remember where it was first met."""
        if count:
            self._counts[finding] += count
            self._examples.setdefault(finding, example)

    def lines(self) -> list[str]:
        """Return one line for each kind of finding."""
        lines = (f"{finding}: {count:,} (first: {self._examples[finding]})" for finding, count in self._counts.items())
        return list(map(self.with_archive_names, lines))

    def with_archive_names(self, message: str) -> str:
        """Return the message with each archive's path in place of its temporary folder."""
        for folder, archive in self.aliases.items():
            message = message.replace(folder, archive)
        return message


@dataclass
class LabelSet:
    """The images, classes and boxes of a source."""

    entries: list[SourceImage]
    classes: dict[str, int | None]
    """The id of each class under its name, or None where the format has no ids."""
    boxes: Boxes
    """`image_id` is a position in `entries`, and `category_id` in `classes`. `area` is NaN where none is given.

    Outlines are valid. They may be run lengths, or be empty, until `tidy_outlines` has run.
    """
    difficult: Bools
    relative: bool = False
    """Whether the corners and outlines are fractions of the image's size. Such outlines are not mended yet."""
    scaled: bool = False
    """Whether the corners are known to be in pixels of the declared size, as those from a mask are."""
    listed: bool = False
    """Whether the labels list their images. If not, the other images in the same folders belong to the set too."""
    parent_class: int | None = None
    """The id of a class that has no boxes and only groups the others."""

    def keep_entries(self, stays: Bools) -> None:
        """Keep the entries at which the mask is true, with their boxes."""
        rows = stays[self.boxes.image_id]
        self.boxes = replace(self.boxes, image_id=(np.cumsum(stays) - 1)[self.boxes.image_id])[rows]
        self.difficult = self.difficult[rows]
        self.entries = list(compress(self.entries, stays))


@dataclass
class LabelCollector:
    """Builds a `LabelSet`. A reader appends an entry, adds that entry's boxes, and goes on to the next."""

    notes: ConversionNotes
    declared: Sequence[str] = ()
    """The classes that the source lists, in its order. Any others follow them alphabetically."""
    entries: list[SourceImage] = field(default_factory=list)
    _names: list[str] = field(default_factory=list)
    _rows: list[tuple[float, ...]] = field(default_factory=list)
    _outlines: "list[bytes | RunLengths | None]" = field(default_factory=list)

    def add_box(
        self,
        name: str | None,
        corners: Sequence[float],
        place: str,
        *,
        crowd: bool = False,
        difficult: bool = False,
        area: float = math.nan,
        outline: "bytes | RunLengths | None" = None,
    ) -> None:
        """Add a box to the last entry. `outline` is an entry of `Outlines.stored`."""
        if not (name := class_name(name or "")):
            raise InputError(f"{place} has no class name. Add one, or remove the box.")
        require_pixels(corners, place)
        x1, y1, x2, y2 = corners
        if x2 < x1 or y2 < y1:
            self.notes.add("Boxes whose corners were the wrong way round, and were put in order", place)
            x1, y1, x2, y2 = min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)
        self._names.append(name)
        self._outlines.append(outline)
        self._rows.append((x1, y1, x2, y2, len(self.entries) - 1, crowd, difficult, area))

    def _spellings(self) -> dict[str, str]:
        """Choose one spelling for names that differ only in case: the declared one, or else the commonest."""
        counts = Counter(self._names)
        chosen: dict[str, str] = {}
        for name in (*self.declared, *sorted(counts, key=lambda name: (-counts[name], name))):
            chosen.setdefault(class_key(name), name)
        spellings = {name: name if name in self.declared else chosen[class_key(name)] for name in counts}
        for name, spelling in spellings.items():
            if name != spelling:
                self.notes.add(f'Boxes of the class "{spelling}" in another letter case', name, counts[name])
        return spellings

    def finish(self, *, relative: bool = False, listed: bool = False) -> LabelSet:
        """Return everything that was added."""
        spellings = self._spellings()
        classes: dict[str, int | None] = dict.fromkeys([*self.declared, *sorted(spellings.values())])
        positions = {name: position for position, name in enumerate(classes)}
        rows = np.array(self._rows, np.float64).reshape(-1, 8)
        boxes = Boxes.of(
            rows[:, :4],
            image_id=rows[:, 4],
            category_id=[positions[spellings[name]] for name in self._names],
            crowd=rows[:, 5],
            area=rows[:, 7],
            outline=Outlines.of_stored(self._outlines) if any(self._outlines) else None,
        )
        return LabelSet(self.entries, classes, boxes, rows[:, 6] > 0, relative=relative, listed=listed)


def require_pixels(corners: Sequence[float], place: str) -> None:
    """Stop if a box's corners cannot be positions in an image."""
    x1, y1, x2, y2 = corners
    if not abs(x1) + abs(y1) + abs(x2) + abs(y2) < MAX_COORDINATE_PX:
        raise InputError(f"{place}: the box {list(corners)} is not finite or is far too large. Correct or remove it.")


def number(text: str | None, place: str, what: str) -> float:
    """Parse a number from a label file. A comma is read as a decimal comma, never as a thousands separator."""
    try:
        if math.isfinite(value := float(text or "")):
            return value
    except ValueError:
        pass
    return parse_number((text or "").strip(), place, what, below_1000=True)


def size_px(text: str | float | None, place: str, what: str) -> int:
    """Parse a declared width or height. Return 0 if there is none."""
    value = number(str(text).strip() or "0", place, what) if text else 0
    if not 0 <= value < MAX_COORDINATE_PX:
        raise InputError(f"{place}: {text} cannot be an image's {what}. Give its size in pixels.")
    return round(value)


def bounds(xs: Iterable[float], ys: Iterable[float]) -> tuple[float, float, float, float]:
    """Return x1, y1, x2 and y2 of the box around some points."""
    xs, ys = sorted(xs), sorted(ys)
    return xs[0], ys[0], xs[-1], ys[-1]
