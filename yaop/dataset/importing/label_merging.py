"""Merging a source's classes, images and labels into a dataset, so that nothing is lost or added twice."""

from dataclasses import replace

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Ints
from yaop.dataset.importing.image_merging import merge_images
from yaop.dataset.importing.incoming import IncomingSource
from yaop.dataset.importing.label_updates import LabelMerger
from yaop.dataset.store import Dataset
from yaop.formats.labels.assembly import label_table, unmapped_labels
from yaop.formats.labels.labelset import NOTHING_HERE, ConversionNotes
from yaop.formats.labels.outgoing import DECIMALS
from yaop.records.boxes import Boxes
from yaop.records.class_names import find_classes
from yaop.records.outline_column import Outlines, outline_wkb
from yaop.records.rows import Category, Label
from yaop.records.table import Table


def content_ids(boxes: Boxes) -> Ints:
    """Return label ids that are hashes of the boxes, so that neither order nor a second import changes them."""
    mixed = np.zeros(len(boxes), np.uint64)
    for column in (boxes.image_id, boxes.category_id, boxes.crowd.astype(np.int64), *(boxes.xyxy + 0.0).T):
        # This is SplitMix64's mixing function. Changing it would change the hash of every imported dataset.
        mixed = (mixed ^ column.view(np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    ids = (mixed >> np.uint64(15)).astype(np.int64)
    order = np.lexsort((np.nan_to_num(boxes.area), ids))
    # A box that the source repeats takes the next number.
    steps = np.arange(len(ids))
    ids[order] = np.maximum.accumulate(ids[order] - steps) + steps
    return ids


def _mapped(ids: Ints, changes: dict[int, int]) -> Ints:
    old, inverse = np.unique(ids, return_inverse=True)
    return np.array([changes.get(one, one) for one in old.tolist()], np.int64)[inverse]


def _merge_categories(dataset: Dataset, incoming: Table[Category], notes: ConversionNotes) -> dict[int, int]:
    had, ids, new = set(dataset.categories.by_id), {}, []
    highest = max([*had, *incoming.by_id], default=0)
    for row, known in zip(incoming, find_classes(incoming.column("name"), dataset.categories), strict=True):
        if known is None:
            known = (highest := highest + 1) if row.id in had else row.id
            new.append(Category(id=known, name=row.name))
            notes.add("Classes that are new to the dataset", row.name, bool(had))
        ids[row.id] = known
    dataset.categories = dataset.categories.upsert(new)
    return ids


def _by_image(labels: Table[Label]) -> dict[int, list[Label]]:
    groups: dict[int, list[Label]] = {}
    for label in labels:
        groups.setdefault(label.image_id, []).append(label)
    return groups


def _at_stored_sizes(dataset: Dataset, incoming: IncomingSource, images: dict[int, int]) -> IncomingSource:
    """Return the source with its labels scaled, wherever its image is a resized copy of the dataset's."""
    scales = {}
    for image_id, stored_id in images.items():
        new, old = incoming.images.by_id[image_id], dataset.images.by_id[stored_id]
        if (old.width_px, old.height_px) != (new.width_px, new.height_px):
            scales[image_id] = np.array([old.width_px / new.width_px, old.height_px / new.height_px])
    if not scales:
        return incoming

    def scaled(shape: BaseGeometry, image_id: int) -> BaseGeometry:
        return shapely.set_precision(shapely.transform(shape, lambda xy: xy * scales[image_id]), 10.0**-DECIMALS)

    boxes = incoming.boxes
    scale = np.array([scales.get(image_id, (1, 1)) for image_id in boxes.image_id.tolist()]).reshape(-1, 2)
    outline = boxes.outline
    if outline is not None:
        stored, rows = outline.stored.copy(), np.flatnonzero(outline.present & (scale != 1).any(axis=1))
        for row, shape in zip(rows, outline[rows].shapes, strict=True):
            stored[row] = outline_wkb(scaled(shape, boxes.image_id[row]))
        outline = Outlines(stored)
    xyxy = (boxes.xyxy * np.tile(scale, 2)).round(DECIMALS)
    return replace(
        incoming,
        boxes=replace(boxes, xyxy=xyxy, area=boxes.area * scale.prod(axis=1), outline=outline),
        unmapped={key: scaled(shape, key) if key in scales else shape for key, shape in incoming.unmapped.items()},
    )


def _merge_labels(dataset: Dataset, labels: Table[Label], reviewed: Ints, merger: LabelMerger) -> Table[Label]:
    """Store the source's labels, and return the rows that were added or changed."""
    boxes = dataset.labels.where(~dataset.labels.has("origin", ["unmapped"]))
    existing = _by_image(boxes.where(boxes.has("image_id", reviewed)))
    on_labelled_images = labels.has("image_id", existing)
    arriving = _by_image(labels.where(on_labelled_images))
    changed = labels.where(~on_labelled_images).upsert(
        label
        for image_id, old in existing.items()
        for label in merger.changes(dataset.images.by_id[image_id], old, arriving.get(image_id, []))
    )
    dataset.labels = dataset.labels.upsert(changed)
    return changed


def _merge_unmapped(
    dataset: Dataset, image_ids: list[int], merger: LabelMerger, overwrite: bool, notes: ConversionNotes
) -> None:
    """Add the source's unmapped regions. An image that has one already keeps it, as it keeps its boxes."""
    existing = {label.image_id: label for label in dataset.labels.where(dataset.labels.has("origin", ["unmapped"]))}
    changed = {}
    for image_id in image_ids:
        if (outline := merger.new_unmapped(image_id, existing.get(image_id))) is None:
            continue
        if overwrite or image_id not in existing:
            changed[image_id] = outline
        else:
            name = dataset.images.by_id[image_id].name
            notes.add("Unmapped regions that differ from the dataset's, which were kept (see --replace)", name)
    dataset.labels = dataset.labels.upsert(unmapped_labels(changed, dataset.categories))


def _join_sites(dataset: Dataset, changed: Table[Label], notes: ConversionNotes) -> None:
    """Cast the new and edited labels of posed views to the ground, as if they had been drawn in the App."""
    posed = dataset.images.where(~dataset.images.has("view.kind", [None]))
    labels = changed.where(
        changed.has("image_id", posed.column("id")) & changed.has("state", ["accepted"]) & ~changed.column("crowd")
    )
    if not len(labels):
        return
    from yaop.dataset.site_placing import place_labels

    placed = place_labels(dataset, labels.column("id").tolist())
    names = {label.id: posed.by_id[label.image_id].name for label in labels}
    for label_id in placed.sites:
        notes.add("Labels on posed views that were joined to sites", names[label_id])
    for label_id, reason in placed.unplaced.items():
        notes.add("Labels on posed views that could not be placed on the ground", f"{names[label_id]}: {reason}")
    first = next(iter(placed.sites.values()), None)
    notes.add("Labels proposed in other views of those sites, to check with `yaop label`", first, placed.proposed)


def _note_untouched(dataset: Dataset, image_ids: list[int], notes: ConversionNotes) -> None:
    finding = (
        "Images that nobody labelled, which stay unlabelled (to confirm that one is empty, give it a tag or a box of "
        f'the class "{NOTHING_HERE}"; to confirm them all, import with --confirm-empty)'
    )
    untouched = dataset.images.where(dataset.images.has("id", image_ids))
    labelled = untouched.has("id", dataset.labels.column("image_id")[dataset.labels.has("state", ["accepted"])])
    for name, reviewed, has_labels in zip(
        untouched.column("name"), untouched.column("reviewed"), labelled, strict=True
    ):
        if not reviewed:
            notes.add(finding, name)
        elif has_labels:
            notes.add(f'Images that came back with no labels and no "{NOTHING_HERE}", and keep the dataset\'s', name)


def merge(dataset: Dataset, incoming: IncomingSource, notes: ConversionNotes, *, overwrite: bool) -> None:
    """Add a source to a dataset that is being edited. With `overwrite`, its labels replace those of the same images."""
    images: dict[int, int] = {}
    known_images = dataset.images.column("id")
    if len(dataset.images):
        incoming, images = merge_images(dataset, incoming, notes, overwrite=overwrite)
        incoming = _at_stored_sizes(dataset, incoming, images)
    else:
        dataset.images = incoming.images
    categories = incoming.categories
    if incoming.unnamed_class and len(dataset.categories) == 1 and np.isin(list(images.values()), known_images).any():
        (name,) = dataset.categories.column("name")
        if find_classes(categories.column("name"), dataset.categories) == [None]:
            notes.add("Masks that name no class, and took the dataset's only one (see --classes)", name, len(images))
            categories = categories.with_column("name", [name])
    classes = _merge_categories(dataset, categories, notes)
    if untouched := incoming.sent_unlabelled - incoming.confirmed:
        _note_untouched(dataset, [images.get(image_id, image_id) for image_id in untouched], notes)
    boxes = replace(
        incoming.boxes,
        image_id=_mapped(incoming.boxes.image_id, images),
        category_id=_mapped(incoming.boxes.category_id, classes),
    )
    labels = label_table(content_ids(boxes), boxes, incoming.difficult)
    reviewed = incoming.images.column("id")[incoming.images.column("reviewed")]
    unmapped = {images.get(image_id, image_id): outline for image_id, outline in incoming.unmapped.items()}
    merger = LabelMerger(dataset, incoming.format, labels, unmapped, notes, overwrite=overwrite)
    changed = _merge_labels(dataset, labels, _mapped(reviewed, images), merger)
    _join_sites(dataset, changed, notes)
    if unmapped:
        _merge_unmapped(dataset, list(unmapped), merger, overwrite, notes)
