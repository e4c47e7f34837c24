"""Compare two people's labels of the same images."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from yaop.curation.label_boxes import UnmappedGround, without_unmapped
from yaop.curation.qa.findings import Finding
from yaop.curation.qa.scope import Scope, place_finding
from yaop.errors import InputError, counted
from yaop.progress import log
from yaop.records.class_names import find_classes
from yaop.records.rows import Image, Label
from yaop.records.table import Table
from yaop.records.truth import Truth, boxes_of

_SAME_OBJECT_IOU = 0.2
"""Two people's boxes are taken to mark the same landslide if their IoU is at least this."""
_AGREED_IOU = 0.5
"""A pair of one class counts as agreed from this IoU, the usual threshold for a true positive."""
_CLOSE_IOU = 0.7
"""A pair with a lower IoU than this is listed as a disagreement, even if it counts as agreed."""

_IDENTITIES: tuple[Callable[[Image], str | None], ...] = (
    lambda image: image.name,
    lambda image: image.pixels,
    lambda image: PurePosixPath(image.name).stem.casefold(),
)
"""The ways to match images, in the order tried: by name, by content and by file stem."""


@dataclass(frozen=True)
class Agreement:
    """How two sets of labels compare, on the images that both have reviewed."""

    other: str
    images: int
    labels: int
    other_labels: int
    agreed: int
    """The number of pairs that have the same class and an IoU of 0.5 or more."""
    f1: float
    """Twice the agreed pairs divided by all boxes. It is the same whichever set is taken as ground truth."""
    mean_iou: float | None
    """The mean IoU of the agreed pairs."""


def _unique(images: list[Image], identity: Callable[[Image], str | None]) -> dict[str, Image]:
    counts = Counter(map(identity, images))
    return {key: image for image in images if (key := identity(image)) and counts[key] == 1}


def _same_images(ours: list[Image], theirs: list[Image]) -> dict[int, Image]:
    """Map the ids of their images to our images. A match counts only if it is one to one."""
    found: dict[int, Image] = {}
    for identity in _IDENTITIES:
        taken = {image.id for image in found.values()}
        our = _unique([image for image in ours if image.id not in taken], identity)
        their = _unique([image for image in theirs if image.id not in found], identity)
        found |= {image.id: our[key] for key, image in their.items() if key in our}
    return found


def _with_our_ids(scope: Scope, other: Truth) -> tuple[Scope, Table[Label]]:
    """Return the images that both have reviewed, and the other person's labels with our images' and classes' ids."""
    same = _same_images(scope.dataset.images.rows, other.images.rows)
    if unmatched := [image.name for image in other.images if image.id not in same]:
        log.warning(
            f'the comparison skips {counted(len(unmatched), "image")} of {other.name}, such as "{unmatched[0]}", '
            f"because no single image in {scope.dataset} has the same name or content."
        )
    same = {key: image for key, image in same.items() if image.reviewed and image.id in scope.images.by_id}
    if not same:
        raise InputError(
            f"{other.name} and {scope.dataset} have no reviewed image in common, by name or by content. "
            "Compare two sets of labels for the same images."
        )
    for key, ours in same.items():
        theirs = other.images.by_id[key]
        if (theirs.width_px, theirs.height_px) != (ours.width_px, ours.height_px):
            raise InputError(
                f'"{theirs.name}" is {theirs.width_px}×{theirs.height_px} in {other.name}, but {ours.width_px}×'
                f"{ours.height_px} in {scope.dataset}. Both must have labelled the same pixels."
            )
    # A dataset's ignored regions and rejected sites are boxes that its labeller drew all the same.
    labels = other.labels.upsert(other.rejected)
    labels = labels.where(labels.has("image_id", same) & labels.has("state", ["accepted"]))
    classes = scope.dataset.categories
    own_ids = dict(zip(other.categories.by_id, find_classes(other.categories.column("name"), classes), strict=True))
    used = without_unmapped(labels).column("category_id")
    if unknown := [other.categories.by_id[each].name for each in used if own_ids[each] is None]:
        raise InputError(
            f'{other.name} has a class "{min(unknown)}", but {scope.dataset} has only '
            f"{', '.join(classes.column('name'))}. Use the same class names in both."
        )
    labels = labels.with_column("image_id", [same[image].id for image in labels.column("image_id").tolist()])
    labels = labels.with_column("category_id", [own_ids[each] or 0 for each in labels.column("category_id")])
    return Scope(scope.dataset, scope.images.where(scope.images.has("id", [i.id for i in same.values()]))), labels


def compare_labels(whole: Scope, other: Truth) -> tuple[Agreement, list[Finding]]:
    """Pair the two people's boxes, best IoU first, and list those that are unpaired or differ in place or class.

    An unpaired box on ground that the other person did not map is no disagreement, and is not counted.
    """
    scope, their_labels = _with_our_ids(whole, other)
    ours, theirs = scope.boxes, boxes_of(without_unmapped(their_labels))
    pairs = scope.pairs(ours, theirs, _SAME_OBJECT_IOU)
    ours_left, theirs_left, agreed, findings = set(range(len(ours))), set(range(len(theirs))), [], []
    other_class = ours.category_id[pairs.box] != theirs.category_id[pairs.label]
    for index in np.lexsort((-pairs.overlap, other_class | (pairs.overlap < _AGREED_IOU))):
        our, their, overlap = pairs.box[index], pairs.label[index], float(pairs.overlap[index])
        if our not in ours_left or their not in theirs_left:
            continue
        ours_left.remove(our)
        theirs_left.remove(their)
        agreed += [overlap] * bool(overlap >= _AGREED_IOU and not other_class[index])
        label, suggestion = scope.labels.rows[our], scope.suggestion(theirs, their, outlined=True)
        if other_class[index]:
            message = f"A {scope.class_name(label.category_id)} here is a {suggestion.category} in the other labels."
            findings.append(scope.label_finding("disagreement", 0.8, [label], message, "replace", suggestion))
        elif overlap < _CLOSE_IOU:
            message = f"The other labels draw this box differently (IoU {overlap:.2f})."
            findings.append(scope.label_finding("disagreement", 1 - overlap, [label], message, "replace", suggestion))
    only_we_saw = ours_left.intersection(np.flatnonzero(UnmappedGround(their_labels).holds(ours)).tolist())
    only_they_saw = theirs_left.intersection(np.flatnonzero(scope.unmapped.holds(theirs)).tolist())
    for our in sorted(ours_left - only_we_saw):
        message = "The other labels have no such box."
        findings.append(scope.label_finding("disagreement", 0.85, [scope.labels.rows[our]], message, "dismiss"))
    for their in sorted(theirs_left - only_they_saw):
        findings.append(
            place_finding(
                "disagreement",
                0.85,
                scope.suggestion(theirs, their, outlined=True),
                "Only the other labels have this box.",
            )
        )
    our_count, their_count = len(ours) - len(only_we_saw), len(theirs) - len(only_they_saw)
    total = our_count + their_count
    f1, mean_iou = 2 * len(agreed) / total if total else 1.0, float(np.mean(agreed)) if agreed else None
    return Agreement(other.name, len(scope.images), our_count, their_count, len(agreed), f1, mean_iou), findings
