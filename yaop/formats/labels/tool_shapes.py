"""Choosing the shapes with which CVAT and LabelMe show a label. Both have rectangles, polygons, masks and groups."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from yaop.arrays import Floats
from yaop.formats.labels.labelset import ConversionNotes
from yaop.formats.labels.outgoing import ExportImage, corners
from yaop.records.rows import Label

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry

    from yaop.geometry.mask_patches import MaskPatch


class ToolShapes(NamedTuple):
    """The shapes of one label. If there are several, they are written as a group."""

    has_box: bool
    """Whether a rectangle is written: there is no outline, or the label's box is not the one around it."""
    polygons: tuple[Floats, ...] = ()
    mask: "MaskPatch | None" = None

    @property
    def is_group(self) -> bool:
        """Whether there are several shapes."""
        return self.has_box + len(self.polygons) + (self.mask is not None) > 1


_ONLY_A_BOX = ToolShapes(has_box=True)


def has_own_box(label: Label, extent: tuple[float, ...], within_px: float = 1e-5) -> bool:
    """Return whether a label's box differs from the box around its outline."""
    return any(abs(one - other) > within_px for one, other in zip(corners(label), extent, strict=True))


def follows_pixel_edges(outline_px: "BaseGeometry") -> bool:
    """Return whether an outline runs along the edges of pixels, as one that came from a mask does."""
    import shapely

    points, ring = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(outline_px)), return_index=True)
    slanted = np.diff(points, axis=0).all(axis=1) & (np.diff(ring) == 0)
    return not slanted.any() and not (points % 1).any()


def outline_pixels(outline_px: "BaseGeometry", image: ExportImage) -> "MaskPatch":
    """Return the pixels of an image that are inside an outline."""
    from yaop.geometry.mask_patches import MaskPatch
    from yaop.geometry.tracing import run_lengths_of

    return MaskPatch.of_runs(run_lengths_of(outline_px, image.row.height_px, image.row.width_px))


def tool_shapes(label: Label, image: ExportImage, notes: ConversionNotes) -> ToolShapes:
    """Return a label's shapes.

    An outline with a hole becomes a mask, since the tools' polygons have none. So does one that came from a mask,
    since the tools would draw its polygon a pixel too large.
    """
    if label.outline is None:
        return _ONLY_A_BOX
    import shapely

    from yaop.geometry.mending import MOST_POINTS

    outline = shapely.from_wkb(label.outline)
    parts, is_traced = shapely.get_parts(outline), follows_pixel_edges(outline)
    needs_mask = shapely.get_num_interior_rings(parts).any() or shapely.get_num_coordinates(outline) > MOST_POINTS
    if (is_traced or needs_mask) and (mask := outline_pixels(outline, image)).pixels.size:
        notes.add("Polygons with holes, written as masks of the same pixels", image.name, not is_traced)
        return ToolShapes(has_own_box(label, mask.bounds), mask=mask)
    rings = tuple(shapely.get_coordinates(part.exterior)[:-1] for part in parts)
    return ToolShapes(has_own_box(label, outline.bounds), rings)
