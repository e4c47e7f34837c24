"""The columns of the Hub's layout, and an image's row in them."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from yaop.arrays import Pixels
from yaop.errors import require_extra
from yaop.formats.labels.greying import greyed
from yaop.formats.labels.mask_writer import class_mask
from yaop.formats.labels.outgoing import export_images
from yaop.formats.labels.pixel_outlines import polygons_of
from yaop.formats.labels.shard_reading import CATEGORY_IDS_KEY
from yaop.geometry.box_math import to_xywh
from yaop.geometry.ring_joining import joined_ring
from yaop.records.rows import Image, Label
from yaop.records.table import Table, schema_of
from yaop.records.truth import Truth, boxes_of

BOX_COLUMNS = ("objects", "ignored", "rejected")


def has_outlines(truth: Truth) -> bool:
    """Return whether any label has an accepted outline. Only then do the shards have columns for outlines."""
    return any((boxes.has_outline & ~boxes.unmapped).any() for boxes in (truth.boxes, boxes_of(truth.rejected)))


def shard_schema(truth: Truth) -> pa.Schema:
    """Return the Arrow schema, with the features that make `load_dataset` decode images and name classes."""
    require_extra("hub")
    from datasets import ClassLabel, Features, List, Value
    from datasets import Image as Picture

    text, number, whole = Value("string"), Value("float64"), Value("int64")
    box = {
        "id": whole,
        "area": number,
        "bbox": List(number, length=4),
        "category": ClassLabel(names=[category.name for category in truth.categories]),
        "site_id": text,
        "verification": text,
        "reason": text,
        "material": text,
        "movement": text,
        "signs": List(text),
        "visible": number,
    }
    outlined = has_outlines(truth)
    box |= {"segmentation": List(List(number)), "outlined_by": text} if outlined else {}
    pose = Features.from_arrow_schema(pa.schema(schema_of(Image).field("view").type))
    features = Features(
        {"image": Picture(), "image_id": whole, "file_name": text, "width": whole, "height": whole}
        | {column: {name: List(kind) for name, kind in box.items()} for column in BOX_COLUMNS}
        | ({"mask": Picture()} if outlined else {})
        | {"unmapped": text, "original_image": Picture()}
        | {"view_kind": text, "pose": dict(pose), "group": whole, "field_verified": Value("bool")}
        | {"source": text, "synthetic": Value("bool"), "licence": text, "credit": text}
    )
    schema = features.arrow_schema
    ids = msgspec.json.encode([category.id for category in truth.categories])
    return schema.with_metadata(schema.metadata | {CATEGORY_IDS_KEY: ids})


class RowBuilder:
    """Builds the row of each image, with its labels from one truth."""

    def __init__(self, truth: Truth) -> None:
        self._truth = truth
        self._class_index = {category.id: index for index, category in enumerate(truth.categories)}
        crowd, unmapped = truth.boxes.crowd, truth.boxes.unmapped
        self._outlined = has_outlines(truth)
        self._exported = {image.id: image for image in export_images(truth)} if unmapped.any() or self._outlined else {}
        tables = (truth.labels.where(~crowd), truth.labels.where(crowd & ~unmapped), truth.rejected)
        self._boxes = {column: _by_image(labels) for column, labels in zip(BOX_COLUMNS, tables, strict=True)}

    def row(self, image: Image, kind: str | None, file: Path | None) -> dict[str, Any]:
        """Return an image's row. An unreviewed image has null for its boxes, so that it does not look empty.

        Most readers take only `image` and `objects`, so unmapped ground is grey in `image`.
        """
        shown = _embedded(file.read_bytes()) if file else None
        original = unmapped = None
        if (exported := self._exported.get(image.id)) and exported.unmapped is not None:
            unmapped = msgspec.json.encode(
                {"type": "MultiPolygon", "coordinates": polygons_of(exported.unmapped)}
            ).decode()
            original, shown = shown, _embedded(greyed(file, exported, crowds=False)) if file else None
        boxes = {
            name: self._objects(found[image.id]) if image.reviewed else None for name, found in self._boxes.items()
        }
        mask = None
        if self._outlined and exported and image.width_px and image.height_px:
            mask = _embedded(_png(class_mask(exported, self._truth.categories)))
        return boxes | {
            "mask": mask,
            "image": shown,
            "unmapped": unmapped,
            "original_image": original,
            "image_id": image.id,
            "file_name": image.name,
            "width": image.width_px,
            "height": image.height_px,
            "view_kind": kind,
            "pose": image.view and msgspec.structs.asdict(image.view),
            "group": image.group,
            "field_verified": bool(self._truth.statuses),
            "source": image.source,
            "synthetic": image.synthetic,
            "licence": image.licence,
            "credit": image.credit,
        }

    def _objects(self, boxes: Sequence[tuple[Label, list[float], float]]) -> dict[str, list[Any]]:
        truth = self._truth
        labels = [label for label, _, _ in boxes]
        sites = [truth.sites.by_id.get(label.site_id) for label in labels]
        return {
            "segmentation": list(map(_polygons, labels)),
            "outlined_by": [label.outlined_by for label in labels],
            "id": [label.id for label in labels],
            "area": [area for _, _, area in boxes],
            "bbox": [bbox for _, bbox, _ in boxes],
            "category": [self._class_index[label.category_id] for label in labels],
            "site_id": [label.site_id for label in labels],
            "verification": [truth.statuses.get(label.site_id or "", "unverified") for label in labels],
            "reason": [truth.reasons.get(label.site_id or "") for label in labels],
            "material": [site and site.material for site in sites],
            "movement": [site and site.movement for site in sites],
            "signs": [list(site.signs) if site else [] for site in sites],
            "visible": [label.visible for label in labels],
        }


def _polygons(label: Label) -> list[list[float]] | None:
    """Return a label's outline as COCO's polygons, which is the usual form on the Hub. Each part is one ring."""
    import shapely

    if label.outline is None:
        return None
    return [joined_ring(part).ravel().tolist() for part in shapely.get_parts(shapely.from_wkb(label.outline))]


def _png(mask: Pixels) -> bytes:
    import cv2

    return cv2.imencode(".png", mask)[1].tobytes()


def _embedded(data: bytes) -> dict[str, bytes | None]:
    return {"bytes": data, "path": None}


def _by_image(labels: Table[Label]) -> defaultdict[int, list[tuple[Label, list[float], float]]]:
    boxes = boxes_of(labels)
    found = defaultdict(list)
    for entry in zip(labels, to_xywh(boxes.xyxy).tolist(), boxes.area.tolist(), strict=True):
        found[entry[0].image_id].append(entry)
    return found
