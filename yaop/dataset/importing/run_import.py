"""`import_dataset`, which takes a source through every step of an import."""

import dataclasses
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from yaop.dataset.editing import edit_dataset, writable_root
from yaop.dataset.importing.image_storage import place_on_ground, store_coloured, store_if_plain
from yaop.dataset.importing.incoming import incoming_source
from yaop.dataset.importing.intake import intake
from yaop.dataset.importing.label_merging import merge
from yaop.dataset.manifest import is_dataset
from yaop.dataset.truth_sources import local_path
from yaop.errors import InputError
from yaop.formats.labels.assembly import entry_split
from yaop.formats.labels.class_lists import Classes
from yaop.formats.labels.format_detection import recognise
from yaop.formats.labels.image_finder import pair_images
from yaop.formats.labels.label_sources import open_label_source, read_images, read_labels
from yaop.formats.labels.labelset import ConversionNotes
from yaop.formats.labels.rescaling import Coordinates
from yaop.formats.labels.returning import settle_reviewed
from yaop.formats.labels.unread import note_unread
from yaop.formats.split_names import split_named


@dataclass(frozen=True)
class Imported:
    """What a source held, and how much of it was new to the dataset."""

    dataset: Path
    format: str
    images: int
    labels: int
    classes: list[str]
    splits: dict[str, int]
    new_images: int
    new_labels: int
    outlines: int
    """How many of the source's labels have an outline."""
    newly_reviewed: int
    """How many images that the dataset held as unlabelled are now reviewed."""
    notes: list[str]
    """One line for each kind of flaw in the source, with its count and what was done about it."""


def _refuse_unused_options(
    kind: str, source: object, *, images: object, coordinates: str | None, ignore_difficult: bool
) -> None:
    """Stop if an option was given that this format has no use for."""
    if images is not None and kind == "images":
        raise InputError(
            f"{source} contains no labels for the images in {images}. "
            "To import those images with no labels, give their folder as the source."
        )
    if coordinates and kind in ("yolo", "masks", "images"):
        raise InputError(f"--coordinates is for labels that declare image sizes, but {source} is {kind}. Leave it out.")
    if ignore_difficult and kind != "voc":
        raise InputError(f"--difficult is only for Pascal VOC, but {source} is {kind}. Leave it out.")


def import_dataset(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    images: str | os.PathLike[str] | None = None,
    format: str | None = None,
    classes: Classes | None = None,
    bands: str | Sequence[int] | None = None,
    stretch: str | Sequence[float] | None = None,
    crs: str | None = None,
    encoding: str | None = None,
    split: str | None = None,
    licence: str | None = None,
    credit: str | None = None,
    coordinates: Coordinates | None = None,
    difficult: Literal["truth", "ignore"] = "truth",
    replace: bool = False,
    confirm_empty: bool = False,
) -> Imported:
    """Add a file, folder or zip of labels and images to a new or existing dataset.

    The format is recognised from the files. A source with an error changes nothing, and importing the same source
    again adds nothing. `licence` is for images that state no licence. `crs` is for georeferenced images that name no
    CRS, and "none" ignores all georeferencing. `encoding`, such as "gbk", is for label files that are not Unicode.
    `confirm_empty` says that somebody looked at every image, so that those with no labels are empty and reviewed.
    """
    if coordinates not in (None, "image", "declared") or difficult not in ("truth", "ignore"):
        raise InputError('coordinates must be "image" or "declared", and difficult must be "truth" or "ignore".')
    root, one_split, notes = writable_root(output, create=True), split_named(split or ""), ConversionNotes()
    if split is not None and one_split is None:
        raise InputError(f'"{split}" is not a split. Choose from train, val and test.')
    if is_dataset(path := local_path(source)):
        raise InputError(f"{source} is a yaop dataset already. To add it to another, export it and import that.")
    folder = None if images is None else Path(images)
    with open_label_source(path, folder, notes, encoding) as tree, intake(root) as blobs:
        kind, paths = recognise(tree, format)
        _refuse_unused_options(
            kind, source, images=images, coordinates=coordinates, ignore_difficult=difficult == "ignore"
        )
        found = read_labels(tree, kind, paths, notes, classes)
        pair_images(found, tree, notes)
        read_images(found, coordinates, notes, partial(store_if_plain, blobs))
        store_coloured(found.entries, blobs, root, bands, stretch, notes)
        place_on_ground(found.entries, crs, notes, masks=kind == "masks")
        note_unread(tree, notes)
        if not found.entries:
            raise InputError(f"{source} has no images to import. Check the path.")
        settle_reviewed(found, confirm_empty=confirm_empty)
        if difficult == "ignore":
            found.boxes.crowd[found.difficult], found.difficult[:] = True, False
        splits = [one_split or entry_split(entry, tree.split) for entry in found.entries]
        incoming = incoming_source(found, kind, splits, licence, credit, blobs, notes)
        if kind == "masks" and classes is None and list(found.classes) == ["landslide"]:
            incoming = dataclasses.replace(incoming, unnamed_class=True)
        with edit_dataset(root, create=True) as dataset:
            images_before, labels_before = dataset.images.column("id"), dataset.labels.column("id")
            unreviewed = images_before[~dataset.images.column("reviewed")]
            merge(dataset, incoming, notes, overwrite=replace)
            blobs.admit({*dataset.images.column("pixels"), *dataset.images.column("recaptured")})
    return Imported(
        dataset=root,
        format=kind,
        images=len(found.entries),
        labels=len(found.boxes),
        classes=[category.name for category in incoming.categories],
        splits={name: splits.count(name) for name in ("train", "val", "test") if name in splits},
        new_images=len(dataset.images.without(images_before)),
        new_labels=int(dataset.labels.without(labels_before).has("origin", ["imported"]).sum()),
        outlines=int(found.boxes.has_outline.sum()),
        newly_reviewed=int((dataset.images.has("id", unreviewed) & dataset.images.column("reviewed")).sum()),
        notes=notes.lines(),
    )
