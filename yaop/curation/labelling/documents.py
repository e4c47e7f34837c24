"""Convert snapshots to the documents that FiftyOne keeps in MongoDB, and back.

The documents are written directly, because building a `fiftyone.Sample` for each would more than double the time that
`yaop label` takes to open 2,000 images.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
from bson import ObjectId
from msgspec.structs import asdict

from yaop.curation.labelling.polylines import Line, line_of, rings_of_mask
from yaop.curation.labelling.snapshots import AppBox, AppOutline, Editable, Snapshot, object_id

Document = dict[str, Any]

BASE_FIELD = "synced"
"""The field that holds the sample's snapshot as JSON. So a sample and the base of its merge are written together."""
OUTLINE_FIELD = "outlines"
UNMAPPED_FIELD = "unmapped_ground"
REJECTED_FIELD = "rejected_marks"
LINE_FIELDS = {UNMAPPED_FIELD: "not mapped", REJECTED_FIELD: "rejected"}
"""The fields of lines that yaop draws over an image, with the label of each. A sync never reads edits from them."""
LABEL_LISTS = {
    "labels": "detections",
    OUTLINE_FIELD: "polylines",
    "findings": "classifications",
    "finding_boxes": "detections",
    **dict.fromkeys(LINE_FIELDS, "polylines"),
}
"""Each field that holds labels, with the name of its list."""
SAMPLE_FACTS = {
    "name": str,
    "split": str,
    "source": str,
    "kind": str,
    "heading": float,
    "tilt": float,
    "site": str,
    "site_name": str,
    "status": str,
    "reason": str,
    "qa_rank": int,
    "teaching_rank": int,
}
"""The read-only fields of a sample, with their types."""
BOX_FACTS = {"origin": str, "confidence": float, "visible": float, "site_name": str, "status": str, "reason": str}
"""The read-only attributes of a box, with their types."""
OUTLINE_FACTS = {"outlined_by": str}


def base_of(document: Document) -> Snapshot:
    """Return the snapshot that a sample was last written from."""
    return msgspec.json.decode(document[BASE_FIELD], type=Snapshot)


def labels_in(document: Document, field: str) -> list[Document]:
    """Return a sample's labels in one of the fields of `LABEL_LISTS`."""
    return (document.get(field) or {}).get(LABEL_LISTS[field]) or []


def is_click(polyline: Document) -> bool:
    """Return whether a polyline is a single point. It is no outline yet, so a sync leaves it in the App."""
    return [len(ring) for ring in polyline.get("points") or ()] == [1]


def _app_box(detection: Document, base: Snapshot) -> AppBox:
    given: Document = {name: detection[name] for name in AppBox.__struct_fields__ if detection.get(name)}
    given |= {name: tuple(value) for name, value in given.items() if isinstance(value, list)}
    chosen, loaded = given.get("site_name", ""), base.box_facts.get(str(detection["_id"]), {}).get("site_name", "")
    given["site_name"] = None if chosen == loaded else chosen
    if detection.get("mask") and (before := base.editable.boxes.get(str(detection["_id"]))):
        # The App fits a box to the mask that is painted on it, but painting an outline must not move a person's box.
        given["bounding_box"] = before.bounding_box
    return AppBox(**given)


def _app_outlines(document: Document) -> dict[str, AppOutline]:
    outlines = {}
    for polyline in labels_in(document, OUTLINE_FIELD):
        if not is_click(polyline):
            rings = tuple(line_of(point[:2] for point in ring) for ring in polyline.get("points") or ())
            given = {name: polyline[name] for name in ("label", "state") if polyline.get(name)}
            outlines[str(polyline["_id"])] = AppOutline(points=rings, **given)
    for box in labels_in(document, "labels"):
        key = str(box["_id"])
        if box.get("mask") and box.get("bounding_box") and (rings := rings_of_mask(box["mask"], box["bounding_box"])):
            outlines[object_id("mask", key)] = AppOutline(points=rings, mask_of=key)
    return outlines


def editable_of(document: Document, base: Snapshot) -> Editable:
    """Return the editable part of a sample as it is now. An attribute that is empty or absent has its default."""
    return Editable(
        reviewed=bool(document.get("reviewed")),
        tags=tuple(document.get("tags") or ()),
        boxes={str(detection["_id"]): _app_box(detection, base) for detection in labels_in(document, "labels")},
        outlines=_app_outlines(document),
    )


def _lines(snapshot: Snapshot) -> dict[str, Sequence[Line]]:
    """Return the lines of each field. A box is coloured by its state, so that of a rejected site is crossed out."""
    crosses: list[Line] = []
    for key, facts in snapshot.box_facts.items():
        if facts.get("status") == "rejected" and (box := snapshot.editable.boxes.get(key)):
            x, y, width, height = box.bounding_box
            crosses += [((x, y), (x + width, y + height)), ((x + width, y), (x, y + height))]
    return {UNMAPPED_FIELD: snapshot.unmapped, REJECTED_FIELD: crosses}


def shows_lines(document: Document, base: Snapshot) -> bool:
    """Return whether a sample shows the lines of its base. A user can clear them, and an older copy lacks some."""
    return all(bool(labels_in(document, name)) == bool(lines) for name, lines in _lines(base).items())


def _label(kind: str, key: str, /, **fields: object) -> Document:
    # An attribute is left out rather than null: the App cannot draw a box whose confidence is null.
    present = {name: value for name, value in fields.items() if value is not None}
    return {"_id": ObjectId(key), "_cls": kind, "tags": []} | present


def fields_of(snapshot: Snapshot, old: Document, *, grouped: bool) -> Document:
    """Return the fields that yaop sets in a sample. The `old` document's clicks and other attributes are kept."""
    old_boxes = {str(box["_id"]): box | dict.fromkeys([*BOX_FACTS, "mask"]) for box in labels_in(old, "labels")}
    old_outlines = {str(each["_id"]): each | dict.fromkeys(OUTLINE_FACTS) for each in labels_in(old, OUTLINE_FIELD)}
    outlines = [each for each in labels_in(old, OUTLINE_FIELD) if is_click(each)]
    for key, outline in snapshot.editable.outlines.items():
        shown = asdict(outline) | snapshot.outline_facts.get(key, {}) | {"label": None, "closed": True, "filled": False}
        outlines.append(_label("Polyline", key, **old_outlines.get(key, {"attributes": {}}) | shown))
    boxes = [
        _label("Detection", key, **old_boxes.get(key, {"attributes": {}}) | asdict(box) | snapshot.box_facts[key])
        for key, box in snapshot.editable.boxes.items()
    ]
    id_of, findings, finding_boxes = partial(object_id, snapshot.image_id), [], []
    for each in snapshot.findings:
        text = {"label": each.kind, "message": each.message}
        findings.append(_label("Classification", id_of(each.id), **text, finding=each.id, verdict=each.verdict))
        for index, box in enumerate(each.boxes):
            finding_boxes.append(_label("Detection", id_of(each.id, index), **text, bounding_box=box, attributes={}))
    point = {"type": "Point", "coordinates": snapshot.location}
    fields = {
        **dict.fromkeys(SAMPLE_FACTS),
        **snapshot.facts,
        "name": snapshot.name,
        "filepath": snapshot.filepath,
        "metadata": {"_cls": "ImageMetadata", "width": snapshot.width_px, "height": snapshot.height_px},
        "reviewed": snapshot.editable.reviewed,
        "tags": snapshot.editable.tags,
        "labels": {"_cls": "Detections", "detections": boxes},
        OUTLINE_FIELD: {"_cls": "Polylines", "polylines": outlines},
        "findings": {"_cls": "Classifications", "classifications": findings},
        "finding_boxes": {"_cls": "Detections", "detections": finding_boxes},
        "location": snapshot.location and _label("GeoLocation", id_of("location"), point=point),
        BASE_FIELD: msgspec.json.encode(snapshot).decode(),
    }
    for name, lines in _lines(snapshot).items():
        style = {"label": LINE_FIELDS[name], "closed": False, "filled": False, "attributes": {}}
        polylines = [_label("Polyline", id_of(name), **style, points=lines)] if lines else []
        fields[name] = {"_cls": "Polylines", "polylines": polylines}
    if grouped and snapshot.group:
        fields["group"] = {"_id": ObjectId(snapshot.group[0]), "_cls": "Group", "name": snapshot.group[1]}
    return fields
