"""Writing COCO's JSON, with the dataset's own image and category ids."""

from typing import Any

import msgspec

from yaop.formats.labels.coco_annotations import to_annotations
from yaop.formats.labels.image_facts import ImageFacts
from yaop.formats.labels.labelset import ConversionNotes
from yaop.formats.labels.outgoing import ExportFolder, ExportImage
from yaop.records.rows import Label
from yaop.records.truth import Truth


def _image_entry(image: ExportImage, licences: dict[str, int]) -> dict[str, Any]:
    entry = {"id": image.id, "file_name": image.name, "width": image.row.width_px, "height": image.row.height_px}
    facts: dict[str, Any] = msgspec.to_builtins(ImageFacts.of(image))
    if licence := facts.pop("licence", None):
        entry["license"] = licences[licence]
    return entry | facts


def _outline_keys(label: Label, image: ExportImage, notes: ConversionNotes) -> dict[str, object]:
    """Return the keys that a label's outline adds to its annotation."""
    if label.outline is None:
        return {"segmentation": []}
    from yaop.formats.labels.coco_segmentations import segmentation_of
    from yaop.geometry.mask_patches import MaskPatch

    segmentation = segmentation_of(label.outline, image.row.height_px, image.row.width_px, crowd=label.crowd)
    is_mask = isinstance(segmentation, dict) and not label.crowd
    notes.add("Outlines with holes, written as run lengths of the same pixels", image.name, is_mask)
    area = int(MaskPatch.of_stored(label.outline).pixels.sum()) if label.area is None else label.area
    return {"segmentation": segmentation, "area": area}


def _document(truth: Truth, images: list[ExportImage], notes: ConversionNotes) -> dict[str, Any]:
    names = sorted({image.row.licence for image in images if image.row.licence})
    licences = {name: number for number, name in enumerate(names, 1)}
    annotations = msgspec.to_builtins(to_annotations(truth.boxes, [image.id for image in images]))
    outline_keys = (_outline_keys(label, image, notes) for image in images for label in image.labels)
    parent = next((row for row in truth.categories if row.id == truth.parent_class), None)
    return {
        "info": {"description": "Exported by yaop", "version": truth.version or ""},
        "licenses": [{"id": number, "name": name, "url": ""} for name, number in licences.items()],
        "categories": [
            {"id": row.id, "name": row.name, "supercategory": parent.name if parent and row != parent else ""}
            for row in truth.categories
        ],
        "images": [_image_entry(image, licences) for image in images],
        "annotations": [annotation | keys for annotation, keys in zip(annotations, outline_keys, strict=True)],
    }


def write_coco(out: ExportFolder) -> None:
    """Write `annotations/instances_SPLIT.json` for each split. Ignored boxes become crowds."""
    for split, images in out.by_split().items():
        out.write(f"annotations/instances_{split}.json", msgspec.json.encode(_document(out.truth, images, out.notes)))
