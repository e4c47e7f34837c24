"""The state of each label's outline, and what may be wrong with a stored one."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from yaop.records.outline_column import Objects
from yaop.records.rows import Image, Label
from yaop.records.table import Table

_MARGIN_PX = 1.0
"""An outline may reach this far beyond its image, because other tools round their coordinates."""


def outline_states(labels: Table[Label]) -> Objects:
    """Return "accepted", "proposed" or "dismissed" for each label's outline. An outline is never surer than its box.

    A label with no outline has None, and so has unmapped ground.
    """
    states = np.full(len(labels), "accepted", object)
    for state in ("proposed", "dismissed"):
        states[labels.has("state", [state]) | labels.has("outline_state", [state])] = state
    states[labels.has("outline", [None]) | labels.has("origin", ["unmapped"])] = None
    return states


def outline_faults(labels: Table[Label], images: Table[Image], *, must_fit: bool) -> Iterator[str]:
    """Describe each outline that is not a valid polygon or that reaches outside its image.

    Without `must_fit`, it may reach outside by as much as the image's longer side.
    """
    if labels.arrow["outline"].null_count == len(labels):
        return
    import shapely

    labels = labels.where(labels.arrow["outline"].is_valid().to_numpy())
    own = Table(Image, images.arrow.take(pc.index_in(labels.arrow["image_id"], images.arrow["id"])))
    # A point that is not a number makes NumPy warn. It is reported below.
    with np.errstate(invalid="ignore"):
        shapes = shapely.from_wkb(labels.column("outline"), on_invalid="ignore")
        bounds, size = shapely.bounds(shapes), np.column_stack([own.column("width_px"), own.column("height_px")])
        polygonal = np.isin(
            shapely.get_type_id(shapes), [shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON]
        )
        beyond_px = np.hstack([-bounds[:, :2], bounds[:, 2:] - size]).max(axis=1)
        faults = {
            "is not a polygon in WKB": ~polygonal,
            "is empty": shapely.is_empty(shapes),
            "crosses itself, or has a point that is not a number": ~shapely.is_valid(shapes),
            "reaches outside its image": beyond_px > (_MARGIN_PX if must_fit else size.max(axis=1)),
        }
    first = np.select(list(faults.values()), list(faults), "")
    for row in np.flatnonzero(first):
        yield f'the outline of label {labels.arrow["id"][row]} in the image "{own.arrow["name"][row]}" {first[row]}'
