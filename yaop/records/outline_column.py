"""The outlines of many boxes, kept in the form that they came in until another is needed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, repeat
from operator import itemgetter
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from yaop.arrays import Bools, Ints

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry

    from yaop.geometry.mask_runs import MaskRuns
    from yaop.geometry.tracing import RunLengths

Objects = NDArray[np.object_]
Shapes = Literal["boxes", "outlines"]
"""Which shapes of the labels and the predictions are compared in a score."""


def outline_wkb(outline_px: "BaseGeometry") -> bytes:
    """Return the stored form of an outline. It does not depend on where a ring starts or which way it runs."""
    import shapely

    return bytes(shapely.to_wkb(shapely.normalize(outline_px), byte_order=1, output_dimension=2))


class PackedOutlines(NamedTuple):
    """The bytes of N outlines in one array. Those of one outline are `text[starts[row] : starts[row + 1]]`."""

    text: NDArray[np.uint8]
    starts: Ints
    is_wkb: Bools
    mask_sizes: Ints
    """The height and width that each mask states, and zeros for the other outlines."""


@dataclass(frozen=True, eq=False)
class Outlines:
    """An outline or None for each of N boxes, in the same pixels as the boxes.

    Tracing a mask and parsing WKB are slow, so neither is done until `shapes` is read. Code that needs only boxes
    therefore pays nothing, and masks are scored without being traced.
    """

    stored: Objects
    """For each box: WKB, COCO's run lengths, or None."""

    @staticmethod
    def of_stored(outlines: "Iterable[bytes | RunLengths | None]") -> "Outlines":
        """Build outlines from WKB or from run lengths, which must already have been checked."""
        return Outlines(np.fromiter(outlines, object))

    @staticmethod
    def of_shapes(shapes: "Sequence[BaseGeometry | None] | Objects") -> "Outlines":
        """Build outlines from Shapely polygons or multipolygons."""
        import shapely

        return Outlines(
            np.asarray(shapely.to_wkb(np.fromiter(shapes, object), byte_order=1, output_dimension=2), object)
        )

    @staticmethod
    def of_masks(masks: Iterable[Bools]) -> "Outlines":
        """Build outlines from masks that each have the size of their image."""
        from pycocotools import mask as coco_masks

        return Outlines.of_stored(coco_masks.encode(np.asfortranarray(mask, np.uint8)) for mask in masks)

    @cached_property
    def present(self) -> Bools:
        """Which boxes have an outline."""
        return self.stored.astype(bool)

    @cached_property
    def is_mask(self) -> Bools:
        """Which outlines are stored as run lengths."""
        return np.fromiter(map(isinstance, self.stored.tolist(), repeat(dict)), bool, len(self))

    @cached_property
    def packed(self) -> PackedOutlines:
        """The same outlines as arrays, which checking and scoring both read. Nothing is decoded."""
        stored, sizes = self.stored.tolist(), np.zeros((len(self), 2), np.int64)
        of_masks = chain.from_iterable(map(itemgetter("size"), compress(stored, self.is_mask.tolist())))
        sizes[self.is_mask] = np.fromiter(of_masks, np.int64).reshape(-1, 2)
        texts = [one["counts"] if isinstance(one, dict) else one or b"" for one in stored]
        starts = np.r_[0, np.fromiter(map(len, texts), np.int64, len(texts)).cumsum()]
        return PackedOutlines(np.frombuffer(b"".join(texts), np.uint8), starts, self.present & ~self.is_mask, sizes)

    def masks_by_id(self, ids: Ints) -> "dict[int, RunLengths]":
        """Return the outlines that are run lengths, each under the id in its row."""
        return dict(zip(ids[self.is_mask].tolist(), self.stored[self.is_mask], strict=True))

    def without_masks(self) -> "Outlines":
        """Return the outlines with None in place of any run lengths."""
        return Outlines(np.where(self.is_mask, np.array(None), self.stored))

    def masks(self, sizes: Ints) -> "MaskRuns":
        """Return each outline's pixels, on an image of the given height and width. A missing outline has none."""
        from yaop.geometry.mask_runs import mask_runs

        return mask_runs(self.packed.text, self.packed.starts, self.packed.is_wkb, sizes)

    @cached_property
    def shapes(self) -> Objects:
        """A Shapely polygon or multipolygon for each box that has an outline, and None for each other."""
        import shapely

        shapes = np.asarray(shapely.from_wkb(self.without_masks().stored), object)
        if self.is_mask.any():
            from yaop.geometry.mask_patches import MaskPatch

            shapes[self.is_mask] = [MaskPatch.of_runs(runs).shape() for runs in self.stored[self.is_mask]]
        return shapes

    def __len__(self) -> int:
        return len(self.stored)

    def __getitem__(self, chosen: Bools | Ints | slice) -> "Outlines":
        # Choosing every row keeps what has been parsed and packed.
        every = isinstance(chosen, np.ndarray) and chosen.dtype == bool and chosen.all()
        return self if every else Outlines(self.stored[chosen])
