"""Deciding which images of a source a dataset already has.

An equal name proves nothing, since many sets have a `0001.jpg`. Two images are the same if their pixels agree, or,
where one has no pixels, if their boxes agree. Here `old` is always the dataset's image and `new` is the source's.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count

import numpy as np

from yaop.arrays import Bools, Floats, Pixels
from yaop.dataset.importing.incoming import IncomingSource
from yaop.dataset.importing.sent_images import sent_images
from yaop.dataset.store import Dataset
from yaop.dataset.truth_selection import truth_of
from yaop.errors import InputError
from yaop.formats.labels.folder_layout import split_suffix
from yaop.formats.labels.greying import GREY, greyed_copies
from yaop.formats.labels.outgoing import ExportImage, export_images
from yaop.formats.pictures import read_pixels
from yaop.geometry.box_math import covered
from yaop.records.boxes import Boxes
from yaop.records.rows import Image, stable_id
from yaop.records.truth import boxes_of

_ADDED_SUFFIX = re.compile(r"-[0-9a-f]{8}$")
"""Matches what `other_names` adds to a name."""
_TOOL_MARK = re.compile(r"^(?!(19|20)\d{6}-)[0-9a-f]{8}(-|__)|_(jpe?g|png|tiff?|bmp|webp)\.rf\.[0-9a-z]+$")
"""Matches the prefix that Label Studio gives a file's stem, unless it is a date, and the suffix that Roboflow gives."""
_LIKENESS = 0.97
"""A resized copy's thumbnail has at least this correlation with the original's. On 483 recoloured Landslide4Sense
crops the lowest was 0.988, and between different crops the highest was 0.72."""
_ROUNDING_PX = 1.0
"""How far another tool's rounding may move a box that nobody edited."""
_JPEG_ERROR = 3
"""How far JPEG compression may change the value of a flat grey region."""
_COMPARED_BOXES = 32
"""This many of an image's boxes are enough to see whether a resized copy has the same landslides."""
_NO_BOXES = np.empty((0, 4))


@dataclass
class ImagePairs:
    """The images that a source and a dataset have in common."""

    rows: dict[int, Image] = field(default_factory=dict)
    """The dataset's row, under the id of the incoming image."""
    by_name: set[int] = field(default_factory=set)
    """The incoming images that were paired by name and size, with neither pixels nor boxes to confirm it."""
    claimed: set[int] = field(default_factory=set)
    """The ids of the dataset's images that already have a partner."""

    def add(self, new: Image, old: Image) -> None:
        """Record that the two images are the same."""
        self.rows[new.id] = old
        self.claimed.add(old.id)


def ids_from(*parts: str | int) -> Iterator[int]:
    """Yield the id of these parts, and then as many others as are needed to find a free one."""
    yield stable_id(*parts)
    for number in count(1):
        yield stable_id(*parts, number)


def other_names(image: Image) -> Iterator[str]:
    """Yield names for an image whose own name is taken. `ImageComparison` still links them to the original name."""
    stem, suffix = split_suffix(image.name)
    if image.pixels:
        yield f"{stem}-{image.pixels[:8]}{suffix}"
    for mark in ids_from(image.split or "", image.width_px, image.height_px):
        yield f"{stem}-{f'{mark:013x}'[:8]}{suffix}"


def _stem(image: Image) -> str:
    return split_suffix(image.name)[0].casefold()


def _size(image: Image) -> tuple[int, int]:
    return image.width_px, image.height_px


def _bare_name(image: Image) -> str:
    # Remove it twice, since a name may have an eight-digit date before the suffix that an import added.
    return _ADDED_SUFFIX.sub("", _ADDED_SUFFIX.sub("", _stem(image).rpartition("/")[2]))


def _tool_key(image: Image, *, unmarked: bool = False) -> str:
    """Return what labelling tools keep of a name. They drop its folders and change its punctuation."""
    stem = _stem(image).rpartition("/")[2]
    return re.sub(r"[\W_]", "", _TOOL_MARK.sub("", stem, count=1) if unmarked else stem)


def _renamed_by_tool(image: Image) -> bool:
    """Return whether the name is one that Label Studio or Roboflow made from another."""
    return bool(_TOOL_MARK.search(split_suffix(image.name)[0].rpartition("/")[2]))


def _corners_by_image(boxes: Boxes) -> dict[int, Floats]:
    boxes = boxes[np.argsort(boxes.image_id, kind="stable")]
    ids, starts = np.unique(boxes.image_id, return_index=True)
    return dict(zip(ids.tolist(), np.split(boxes.xyxy, starts)[1:], strict=True))


def _found_among(first: Floats, second: Floats) -> Bools:
    """Return which rows of the first equal some row of the second, apart from rounding."""
    from scipy.spatial import KDTree

    if not (len(first) and len(second)):
        return np.zeros(len(first), bool)
    # Repeated rows would all share one leaf of the tree, and every query would go through them.
    return np.asarray(KDTree(np.unique(second, axis=0)).query(first, p=np.inf)[0] <= _ROUNDING_PX)


def _endings(stem: str) -> list[str]:
    """Return a path, and what is left of it as each of its folders is removed from the front."""
    return [stem.split("/", depth)[-1] for depth in range(stem.count("/") + 1)]


def _on_other_ground(old: Image, new: Image) -> bool:
    if not (old.footprint and new.footprint) or old.footprint == new.footprint:
        return False
    import shapely

    return not shapely.from_wkb(old.footprint).contains(shapely.from_wkb(new.footprint).centroid)


def _differ_only_in_stretch(one: Pixels, other: Pixels) -> bool:
    """Return whether two pictures' values are in the same order, as they are in two stretches of the same data."""
    # Black may mean no data, and is left out.
    known = one.any(axis=2) & other.any(axis=2)
    seen_together = np.zeros((256, 256), bool)
    seen_together[one[known], other[known]] = True
    first, second = np.nonzero(seen_together)
    return len(set(first)) > 1 and len(set(second)) > 1 and bool((np.diff(second) >= 0).all())


def _differ_only_in_grey(one: Pixels, other: Pixels) -> bool:
    """Return whether two exports show the same picture. Their grey regions differ if the labels changed."""
    grey = (np.abs(np.stack([one, other]).astype(np.int16) - GREY) <= _JPEG_ERROR).all(axis=3).any(axis=0)
    # Black and white may mean no data, which different images of one place share.
    shown = ~grey & one.any(axis=2) & (one < 255).any(axis=2)
    # JPEG also changes the pixels that lie beside the grey, so not all need to be equal.
    return bool(shown.any() and (one == other).all(axis=2)[shown].mean() > 0.75)


def _unlikeness(one: Pixels, other: Pixels) -> float:
    """Return how much two pictures differ, as a fraction of the most by which two copies of one picture may.

    Copies of one size differ only by compression. A resized copy may have been given other colours too.
    """
    import cv2

    first, second = (cv2.resize(each, (32, 32), interpolation=cv2.INTER_AREA).astype(float) for each in (one, other))
    by_colour = float(np.abs(first - second).mean() / _JPEG_ERROR)
    greys = first.mean(axis=2).ravel(), second.mean(axis=2).ravel()
    if one.shape == other.shape or not all(grey.std() for grey in greys):
        return by_colour
    return min(by_colour, float((1 - np.corrcoef(*greys)[0, 1]) / (1 - _LIKENESS)))


class ImageComparison:
    """Compares the images of a dataset with those of a source."""

    def __init__(self, dataset: Dataset, incoming: IncomingSource) -> None:
        self._dataset, self._incoming = dataset, incoming
        stems = set(map(_stem, dataset.images))
        # The indexes hold row numbers, so that images with one file name in many folders are not all compared.
        self._by_stem: dict[str, list[int]] = {}
        self._by_ending: dict[str, list[int]] = {}
        for row, old in enumerate(dataset.images):
            for stem in {_stem(old), _ADDED_SUFFIX.sub("", _stem(old))} & stems:
                self._by_stem.setdefault(stem, []).append(row)
                for ending in _endings(stem)[1:]:
                    self._by_ending.setdefault(ending, []).append(row)
        self._olds = dataset.images.rows
        self.sent = sent_images(dataset)
        """The ids of the dataset's images that may have been sent to another tool to be labelled."""

    @cached_property
    def _by_tool_key(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, old in enumerate(self._olds):
            rows.setdefault(_tool_key(old), []).append(row)
        return rows

    @cached_property
    def _export_images(self) -> dict[int, ExportImage]:
        return {image.id: image for image in export_images(truth_of(self._dataset))}

    @cached_property
    def _old_boxes(self) -> dict[int, Floats]:
        boxes = boxes_of(self._dataset.labels)
        return _corners_by_image(boxes[~boxes.unmapped])

    @cached_property
    def _new_boxes(self) -> dict[int, Floats]:
        return _corners_by_image(self._incoming.boxes)

    def _matched_boxes(self, old: Image, new: Image) -> tuple[Bools, Bools]:
        """Return which of the old boxes are among the new ones, and which of the new boxes are among the old ones."""
        mine, theirs = self._old_boxes.get(old.id, _NO_BOXES), self._new_boxes.get(new.id, _NO_BOXES)
        if np.array_equal(mine, theirs):
            return np.ones(len(mine), bool), np.ones(len(mine), bool)
        forms = [(mine, theirs)]
        if _size(old) != _size(new):
            # The source's boxes may have been scaled, or turned upright, to fit the true size of its image.
            forms.append((mine * np.tile(np.divide(_size(new), _size(old)), 2), theirs))
            if _size(old) == _size(new)[::-1]:
                forms.append(((mine[:, 2:] - mine[:, :2])[:, ::-1], theirs[:, 2:] - theirs[:, :2]))
        return (
            np.logical_or.reduce([_found_among(one, other) for one, other in forms]),
            np.logical_or.reduce([_found_among(other, one) for one, other in forms]),
        )

    def same_boxes(self, old: Image, new: Image) -> bool:
        """Return whether both images are labelled, and have the same boxes."""
        return old.reviewed and new.reviewed and all(matched.all() for matched in self._matched_boxes(old, new))

    def holds_boxes_of(self, old: Image, new: Image) -> bool:
        """Return whether the dataset's image has every box of the incoming one, or both have none."""
        mine, theirs = self._matched_boxes(old, new)
        return bool(theirs.all()) and (len(theirs) > 0 or len(mine) == 0)

    def share_a_box(self, old: Image, new: Image) -> bool:
        """Return whether the two images have a box in common, or both have none."""
        mine, theirs = self._matched_boxes(old, new)
        return bool(theirs.any()) or len(mine) == len(theirs) == 0

    def _label_the_same_ground(self, old: Image, new: Image) -> bool:
        """Return whether both are reviewed, and are both empty or have a box that lies mostly in one of the other's."""
        mine, theirs = self._old_boxes.get(old.id, _NO_BOXES), self._new_boxes.get(new.id, _NO_BOXES)
        mine = (mine * np.tile(np.divide(_size(new), _size(old)), 2))[:_COMPARED_BOXES, None]
        inside = np.maximum(covered(mine, theirs), covered(theirs, mine))
        return old.reviewed and new.reviewed and (len(mine) == len(theirs) == 0 or bool((inside > 0.5).any()))

    def _named_alike(self, new: Image) -> list[Image]:
        """Return the images whose name ends with this one's, or the reverse, ignoring what an import or tool added."""
        rows = set(self._by_ending.get(_stem(new), ()))
        rows.update(row for ending in _endings(_stem(new)) for row in self._by_stem.get(ending, ()))
        rows.update(self._by_tool_key.get(_tool_key(new, unmarked=True), ()) if _renamed_by_tool(new) else ())
        return [self._olds[row] for row in sorted(rows)]

    def is_named_after_sent_image(self, new: Image) -> bool:
        """Return whether a tool made this image from one that it was sent, as when it crops, pads or flips it."""
        return _renamed_by_tool(new) and any(old.id in self.sent for old in self._named_alike(new))

    def candidates_for(self, new: Image) -> list[Image]:
        """Return the dataset's images whose name, size, split and footprint allow them to be this one."""
        sizes = {_size(new), self._incoming.misdeclared.get(new.id)}
        olds = [
            old
            for old in self._named_alike(new)
            if _size(old) in sizes and (old.split == new.split or not (old.split and new.split))
            if not _on_other_ground(old, new)
        ]
        return sorted(olds, key=lambda old: old.name != new.name)

    def _is_greyed_copy(self, old: Image, new: Image) -> bool:
        exported, path = self._export_images.get(old.id), self._dataset.pixels_path(old)
        if not (exported and path and new.pixels and _size(old) == _size(new)):
            return False
        data = self._incoming.read_blob(new.pixels)
        copies = greyed_copies(path, exported)
        return any(copy == data or _differ_only_in_grey(read_pixels(copy), read_pixels(data)) for copy in copies)

    def _is_recoloured(self, old: Image, new: Image) -> bool:
        if old.source != "imported" or new.colouring in (None, old.colouring) or _size(old) != _size(new):
            return False
        if not (new.pixels and (path := self._dataset.pixels_path(old))):
            return False
        pixels = read_pixels(self._incoming.read_blob(new.pixels), new.name)
        if old.colouring is None and old.footprint is None and old.name == new.name and np.ptp(pixels) == 0:
            # A tile of cloud or shadow had contrast when stretched alone, and is blank when stretched with its source.
            return True
        return _differ_only_in_stretch(read_pixels(path), pixels)

    def _saved_again_from(self, new: Image) -> list[Image]:
        """Return the images of which this one is a resized or recompressed copy, the most alike first.

        Two dates of one place can look alike too, so something besides the pixels must suggest a copy.
        """
        paths = [
            (old, path)
            for old in self._named_alike(new)
            if (_renamed_by_tool(new) and _tool_key(old) != _tool_key(new))
            or old.id in self.sent
            or (_size(old) != _size(new) and self._label_the_same_ground(old, new))
            if (path := self._dataset.pixels_path(old))
        ]
        if not (paths and new.pixels):
            return []
        pixels = read_pixels(self._incoming.read_blob(new.pixels), new.name)
        unlikeness = {old: _unlikeness(read_pixels(path), pixels) for old, path in paths}
        return sorted((old for old in unlikeness if unlikeness[old] <= 1), key=unlikeness.__getitem__)

    def _pair_by_pixels(self, pairs: ImagePairs) -> None:
        by_name = {old.name: [old] for old in self._olds}
        copies: dict[tuple[str, str | None], deque[Image]] = {}
        for old in self._olds:
            for pixels in {old.pixels, old.recaptured} - {None}:
                copies.setdefault((_bare_name(old), pixels), deque()).append(old)

        def unclaimed_copies(new: Image) -> Iterable[Image]:
            waiting = copies.get((_bare_name(new), new.pixels), deque())
            while waiting and waiting[0].id in pairs.claimed:
                waiting.popleft()
            return waiting

        def same_pixels(old: Image, new: Image) -> bool:
            return new.pixels in (old.pixels, old.recaptured)

        searches: list[tuple[Callable[[Image], Iterable[Image]], Callable[[Image, Image], bool]]] = [
            (lambda new: by_name.get(new.name, ()), same_pixels),
            (unclaimed_copies, same_pixels),
            (self._named_alike, same_pixels),
            (self._named_alike, self._is_greyed_copy),
            (self._named_alike, self._is_recoloured),
            (self._saved_again_from, lambda old, new: True),
        ]
        for candidates, test in searches:
            for new in (row for row in self._incoming.images if row.pixels and row.id not in pairs.rows):
                for old in candidates(new):
                    if old.id not in pairs.claimed and test(old, new) and not _on_other_ground(old, new):
                        pairs.add(new, old)
                        break

    def _pair_by_boxes(self, pairs: ImagePairs, candidates: list[tuple[Image, list[Image]]]) -> bool:
        """Pair the images that share a name and a box. Return whether the dataset seems to hold this source already."""
        shared = different = 0
        for test in (self.same_boxes, self.holds_boxes_of, self.share_a_box):
            for new, olds in candidates:
                if new.id in self._new_boxes and new.id not in pairs.rows:
                    fitting = (old for old in olds if old.id not in pairs.claimed and test(old, new))
                    if (old := next(fitting, None)) is not None:
                        pairs.add(new, old)
                        shared += 1
        for new, olds in candidates:
            labelled = [old for old in olds if old.reviewed and old.id not in pairs.claimed]
            if new.reviewed and new.id not in pairs.rows and labelled:
                different += not any(self.same_boxes(old, new) for old in labelled)
        return shared >= different

    def _pair_by_name(self, pairs: ImagePairs, new: Image, olds: list[Image], *, known_source: bool) -> None:
        olds = [old for old in olds if old.id not in pairs.claimed]
        # An image with no boxes and no pixels has nothing that a wrong pairing could damage.
        alike = [old for old in olds if self.same_boxes(old, new) and (known_source or not old.pixels)]
        if alike:
            pairs.add(new, min(alike, key=lambda old: old.pixels is not None))
            return
        olds = [
            old for old in olds if _size(old) == _size(new) and (known_source or not (old.reviewed and new.reviewed))
        ]
        olds = [old for old in olds if _stem(old).count("/") == _stem(new).count("/")] or olds
        if len(olds) > 1:
            raise InputError(
                f'the source\'s "{new.name}" could be "{olds[0].name}" or "{olds[1].name}" of {self._dataset}, and '
                "there are no pixels to compare. Import the labels together with their images (--images)."
            )
        if olds:
            pairs.add(new, olds[0])
            pairs.by_name.add(new.id)

    def pair(self, *, overwrite: bool) -> ImagePairs:
        """Pair the images. With `overwrite`, the user has said that the source labels the dataset's own images."""
        pairs = ImagePairs()
        self._pair_by_pixels(pairs)
        waiting = [new for new in self._incoming.images if new.id not in pairs.rows]
        # Longer names go first, since they fit fewer of the dataset's images.
        candidates = [
            (new, olds)
            for new in sorted(waiting, key=lambda new: -len(new.name))
            if (olds := [old for old in self.candidates_for(new) if not (old.pixels and new.pixels)])
        ]
        known_source = self._pair_by_boxes(pairs, candidates) or overwrite
        for new, olds in candidates:
            if new.id not in pairs.rows:
                self._pair_by_name(pairs, new, olds, known_source=known_source)
        return pairs
