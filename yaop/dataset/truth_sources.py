"""Loading ground truth from a dataset, a version, a Hub release, or anything that can be imported."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from yaop.dataset.manifest import is_dataset
from yaop.dataset.published_truth import with_published_facts
from yaop.dataset.store import Dataset, DatasetRef, open_dataset, split_ref
from yaop.dataset.truth_selection import Unverified, choose_images, truth_of
from yaop.errors import InputError
from yaop.formats.labels import assembly
from yaop.formats.labels.format_detection import recognise
from yaop.formats.labels.image_finder import ImageFinder, pair_images
from yaop.formats.labels.label_sources import open_label_source, read_images, read_labels
from yaop.formats.labels.labelset import ConversionNotes, SourceImage
from yaop.formats.labels.returning import settle_reviewed
from yaop.formats.labels.tree import SourceTree
from yaop.formats.split_names import split_named
from yaop.hub.references import is_hub_ref
from yaop.progress import log
from yaop.records.outline_column import Shapes
from yaop.records.rows import Image
from yaop.records.truth import Truth


@dataclass
class _LooseFiles:
    """The images beside a source's labels. They are searched for only when one is needed."""

    entries: dict[int, SourceImage]
    tree: SourceTree

    @cached_property
    def _finder(self) -> ImageFinder:
        return ImageFinder(self.tree)

    def pixels_path(self, image: Image) -> Path | None:
        entry = self.entries[image.id]
        try:
            match = None if entry.file else self._finder.find(entry)
        except InputError:
            return None
        file = self.tree.images[match[1]] if match else entry.file
        return Path(file) if file and Path(file).exists() else None


def local_path(source: str | os.PathLike[str]) -> Path:
    """Return where a source's files are. Those of a Hub reference are first downloaded into the cache."""
    if is_hub_ref(source):
        from yaop.hub.client import download_folder

        return download_folder(source)
    return Path(source)


def _as_dataset(source: DatasetRef, *, pixels: bool) -> Dataset | None:
    if is_hub_ref(source):
        from yaop.dataset.releases.pulling import open_release

        return open_release(source, pixels=pixels)
    return open_dataset(source) if isinstance(source, Dataset) or is_dataset(split_ref(source)[0]) else None


def _read_truth(
    name: str,
    path: Path,
    images: Path | None,
    split: str | None,
    views: str | Collection[str] | None,
    shapes: Shapes | None,
) -> Truth:
    notes = ConversionNotes()
    with open_label_source(path, images, notes) as tree:
        found = read_labels(tree, *recognise(tree), notes, outlines=shapes != "boxes")
        # A single file that lists its images has all that scoring needs, so no image is opened.
        if not (found.listed and tree.source.is_file() and images is None):
            pair_images(found, tree, notes)
            read_images(found, None, notes)
    settle_reviewed(found)
    names = assembly.entry_names(found.entries, notes)
    splits = [assembly.entry_split(entry, tree.split) for entry in found.entries]
    wanted = None if split is None else np.array([one == split_named(split) for one in splits], bool)
    ids = assembly.entry_ids(found.entries, names, notes, keep=wanted)
    for line in notes.lines():
        log.info(line)

    every = assembly.image_table(found.entries, ids, names, splits)
    chosen = choose_images(every, name, split=split, views=views)
    chosen = chosen.where(chosen.column("reviewed"))
    boxes, difficult = assembly.identified_boxes(found, ids), found.difficult
    if wanted is not None:
        rows = wanted[found.boxes.image_id]
        boxes, difficult = boxes[rows], difficult[rows]
    categories = assembly.category_table(found)
    # The labels are numbered in the file's order, because pycocotools breaks ties by that order.
    label_ids = np.arange(1, len(boxes) + 1)
    masks = {} if boxes.outline is None else boxes.outline.masks_by_id(label_ids)
    if shapes and boxes.outline is not None:
        boxes = replace(boxes, outline=boxes.outline.without_masks())
    labels = assembly.label_table(label_ids, boxes, difficult)
    if regions := assembly.unmapped_labels(assembly.unmapped_outlines(found.entries, ids), categories):
        labels = labels.upsert(region for region in regions if region.image_id in chosen.by_id)
    truth = Truth(
        name=name,
        categories=categories,
        images=chosen,
        labels=labels,
        masks=masks,
        files=_LooseFiles(dict(zip(ids.tolist(), found.entries, strict=True)), tree),
        left_out=every.without(chosen.column("id")),
        parent_class=found.parent_class,
    )
    return with_published_facts(truth, path)


def load_truth(
    source: DatasetRef | Truth,
    *,
    split: str | None = None,
    views: str | Collection[str] | None = None,
    unverified: Unverified | None = None,
    images: str | os.PathLike[str] | None = None,
    pixels: bool = False,
    shapes: Shapes | None = None,
) -> Truth:
    """Return the reviewed images of a source, with their ground truth. Nothing is written.

    `images` is the folder of the images, if they are not beside the labels. With `pixels`, the images of a Hub release
    are downloaded too. Give `shapes` if the truth will only be scored, by those shapes. A file of labels is then read
    faster, but its rows in `labels` may lack their outlines.
    """
    if isinstance(source, Truth):
        if split or views:
            raise InputError("this truth is already loaded. Choose its split and views when loading it.")
        return source
    if (dataset := _as_dataset(source, pixels=pixels)) is not None:
        return truth_of(dataset, split=split, views=views, unverified=unverified)
    assert not isinstance(source, Dataset)
    return _read_truth(
        os.fspath(source), local_path(source), None if images is None else Path(images), split, views, shapes
    )
