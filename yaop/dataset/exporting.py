"""Writing a dataset in other tools' formats."""

import os
from collections import Counter
from collections.abc import Callable, Collection
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from operator import call
from pathlib import Path
from typing import Literal

from pyarrow.fs import LocalFileSystem

from yaop import atomic
from yaop.arrays import Bools
from yaop.dataset.importing.sent_images import remember_sent
from yaop.dataset.store import Dataset, DatasetRef, open_dataset
from yaop.dataset.truth_selection import Unverified, choose_images, truth_of
from yaop.errors import InputError
from yaop.formats.labels.coco_writer import write_coco
from yaop.formats.labels.cvat import write_cvat
from yaop.formats.labels.file_batches import for_each_file
from yaop.formats.labels.greying import greyed, greyed_suffix, regions_to_grey
from yaop.formats.labels.image_facts import write_image_facts
from yaop.formats.labels.labelme import write_labelme
from yaop.formats.labels.labelset import ConversionNotes
from yaop.formats.labels.mask_writer import IGNORED_VALUE, write_masks
from yaop.formats.labels.outgoing import ExportFolder, ExportImage, export_images, image_path
from yaop.formats.labels.voc import voc_image_path, write_voc
from yaop.formats.labels.yolo import write_yolo, write_yolo_seg
from yaop.records.class_names import with_classes
from yaop.records.rows import Image, Label
from yaop.records.table import Table
from yaop.records.truth import Truth


@dataclass(frozen=True)
class _Format:
    write: Callable[[ExportFolder], None]
    ignored_as: str
    """How the format writes ignored boxes, in words for the user."""
    image_path: Callable[[ExportImage], str] = image_path
    holds_facts: bool = False
    """Whether the label files themselves can hold an image's licence and its unmapped ground."""
    holds: Literal["boxes", "outlines", "both"] = "both"

    @property
    def greys_unmapped(self) -> bool:
        """Whether unmapped ground is greyed out. Only a mask can mark a shape as ignored for every class."""
        return self.ignored_as != _IN_MASK

    @property
    def greys_crowds(self) -> bool:
        """Whether ignored boxes are greyed out too."""
        return self.ignored_as == _GREYED


_GREYED, _IN_MASK = "greyed out", f"the value {IGNORED_VALUE}"
_FORMATS = {
    "coco": _Format(write_coco, "crowds", holds_facts=True),
    "voc": _Format(write_voc, "difficult", voc_image_path, holds="boxes"),
    "yolo": _Format(write_yolo, _GREYED, holds="boxes"),
    "yolo-seg": _Format(write_yolo_seg, _GREYED, holds="outlines"),
    "cvat": _Format(write_cvat, _GREYED),
    "labelme": _Format(write_labelme, _GREYED),
    "masks": _Format(write_masks, _IN_MASK, holds="outlines"),
}


@dataclass(frozen=True)
class Exported:
    """What an export holds."""

    folder: Path
    format: str
    images: int
    labels: int
    splits: dict[str, int]
    ignored: int
    """The number of ignored regions, which are neither ground truth nor background."""
    ignored_as: str
    """How the ignored boxes were written."""
    unmapped: int
    """How many of the ignored regions are unmapped ground. The others are boxes."""
    greyed: int
    """How many of the ignored regions were painted grey, because the format cannot mark them."""
    notes: list[str]


def _for_shapes(truth: Truth, format: str, notes: ConversionNotes) -> Truth:
    """Note which labels have a shape that the format cannot hold. If it needs outlines, ignore those with none."""
    form, boxes = _FORMATS[format], truth.boxes
    outlined, bare = boxes.has_outline & ~boxes.unmapped, ~boxes.has_outline & ~boxes.crowd

    def note(finding: str, rows: Bools) -> None:
        if rows.any():
            notes.add(finding, truth.images.by_id[boxes.image_id[rows.argmax()]].name, int(rows.sum()))

    if form.holds == "boxes":
        note("Outlines left behind, since this format holds only boxes (see yolo-seg, coco and masks)", outlined)
    elif form.holds == "outlines" and bare.any():
        if not (outlined & ~boxes.crowd).any():
            raise InputError(
                f"{truth.name} has boxes but no accepted outlines, and {format} holds only outlines. Export it as yolo "
                "or coco, or make outlines with `yaop outline` and accept them."
            )
        note(f"Boxes with no outline, which are ignored regions ({form.ignored_as})", bare)
        return replace(truth, labels=truth.labels.with_column("crowd", boxes.crowd | bare))
    elif outlined.any():
        note("Boxes with no outline, written as boxes alone", bare)
    return truth


def _without_ungreyable(truth: Truth, crowds: bool, notes: ConversionNotes) -> Truth:
    """Leave out the images that need greying and have no pixels, since their ignored ground would become background."""
    needed = truth.boxes.crowd if crowds else truth.boxes.unmapped
    images = truth.images.where(truth.images.has("id", truth.boxes.image_id[needed]))
    absent = [image for image in images if truth.files.pixels_path(image) is None]
    for image in absent:
        notes.add("Images left out, since they have ignored regions and no pixels to grey", image.name)
    return truth.where(~truth.images.has("id", [image.id for image in absent])) if absent else truth


def _write_greyed(source: Path, target: Path, image: ExportImage, form: _Format) -> None:
    target.write_bytes(greyed(source, image, crowds=form.greys_crowds, outlines=form.holds == "outlines"))


def _write(truth: Truth, form: _Format, folder: Path, notes: ConversionNotes) -> int:
    """Write the images and the labels. Return the number of regions that were greyed out."""
    out, painted = ExportFolder(folder, truth, export_images(truth), notes), 0
    jobs: list[Callable[[], object]] = [partial(form.write, out)]
    # Arrow copies a file without taking the GIL back at each system call, so it is faster than `shutil` on threads.
    copy_file = LocalFileSystem().copy_file
    for image in out.images:
        if image.name != image.row.name:
            notes.add("Images renamed, to be unique and valid on every system", f"{image.row.name} as {image.name}")
        if (source := truth.files.pixels_path(image.row)) is None:
            # `data.yaml` names the image's folder, so it is made all the same.
            out.path(form.image_path(image))
            notes.add("Images whose pixels are absent, so only their labels were written", image.name)
        elif form.greys_unmapped and (regions := regions_to_grey(image, crowds=form.greys_crowds)):
            notes.add("Greyed images that were written as PNG", image.row.name, image.suffix != greyed_suffix(image))
            image.suffix, painted = greyed_suffix(image), painted + regions
            target = out.path(form.image_path(image))
            jobs.append(partial(_write_greyed, source, target, copy(image), form))
            image.labels = [label for label in image.labels if not (label.crowd and form.greys_crowds)]
        else:
            # A hard link would be faster, but an edit to the export would then change the stored image.
            jobs.append(partial(copy_file, str(source.absolute()), str(out.path(form.image_path(image)))))
    if not form.holds_facts:
        write_image_facts(out, list(map(form.image_path, out.images)))
    for_each_file(call, jobs, "Writing")
    return painted


def _unlabelled(dataset: Dataset, waiting: Table[Image], notes: ConversionNotes) -> Truth:
    """Return images with no labels at all. Any label that comes back on one was then drawn by a person."""
    if not len(waiting):
        raise InputError(f"{dataset} has no unlabelled images among those chosen. Leave out --unlabelled.")
    drawn = dataset.labels.has("state", ["accepted"]) & ~dataset.labels.has("origin", ["unmapped"])
    for name in waiting.where(waiting.has("id", dataset.labels.column("image_id")[drawn])).column("name"):
        notes.add("Unfinished images, whose boxes stay in the dataset and were not exported", name)
    return Truth(
        name=str(dataset),
        # Other tools need a class to draw with.
        categories=dataset.categories if len(dataset.categories) else with_classes(dataset.categories, ["landslide"]),
        images=waiting,
        labels=Table.of(Label),
        files=dataset,
        left_out=dataset.images.without(waiting.column("id")),
        parent_class=dataset.parent_class,
        version=dataset.hash,
    )


def export_dataset(
    dataset: DatasetRef,
    output: str | os.PathLike[str],
    *,
    format: str,
    split: str | None = None,
    views: str | Collection[str] | None = None,
    unverified: Unverified | None = None,
    unlabelled: bool = False,
) -> Exported:
    """Write a dataset's reviewed images and their ground truth to a new folder.

    With `unlabelled`, write instead the images that are not reviewed, to be labelled or predicted on elsewhere. The
    dataset remembers them, so that importing the folder again marks only those that somebody worked on as reviewed.
    """
    if (format := format.lower()) not in (*_FORMATS, "hf"):
        raise InputError(f'"{format}" is not a format to export. Choose from {", ".join(_FORMATS)} and hf.')
    opened, notes = open_dataset(dataset), ConversionNotes()
    chosen = choose_images(opened.images, opened, split=split, views=views)
    waiting = chosen.where(~chosen.column("reviewed"))
    if unlabelled:
        if unverified:
            raise InputError("--unverified chooses among labels, and --unlabelled exports none. Leave one out.")
        truth = _unlabelled(opened, waiting, notes)
    else:
        truth = truth_of(opened, split=split, views=views, unverified=unverified)
        for name in waiting.without(truth.images.column("id")).column("name"):
            notes.add("Images not yet labelled, left out (see --unlabelled)", name)
    if not len(truth.images):
        raise InputError(
            f"{opened} has no labelled images to export. Label some with `yaop label`, add sites, or export the "
            "images alone with --unlabelled."
        )
    for label in truth.rejected:
        notes.add("Boxes of rejected sites, left as background", truth.images.by_id[label.image_id].name)
    if form := _FORMATS.get(format):
        truth = _for_shapes(truth, format, notes)
    if greys := form is None or form.greys_unmapped:
        truth = _without_ungreyable(truth, form is not None and form.greys_crowds, notes)
    if not len(truth.images):
        raise InputError(
            f"{opened} has nothing to export as {format}: every image has ignored regions, and no pixels in which to "
            "grey them out. Import or capture the images first."
        )
    with atomic.new_folder(Path(output)) as folder:
        if form is None:
            from yaop.formats.hub_layout.shard_writing import write_hub_layout

            painted, ignored_as = write_hub_layout(truth, folder), "a column of their own"
        else:
            painted, ignored_as = _write(truth, form, folder, notes), form.ignored_as
        # Nothing can be imported into a dataset that cannot be written, so it has no need to remember.
        if unlabelled and os.access(opened.root, os.W_OK):
            remember_sent(opened.root, waiting.column("id").tolist())
    for image_id in truth.boxes.image_id[truth.boxes.unmapped].tolist():
        notes.add("Images whose unmapped ground was greyed out", truth.images.by_id[image_id].name, greys)
    ignored, splits = int(truth.boxes.crowd.sum()), Counter(truth.images.column("split"))
    return Exported(
        folder=Path(output),
        format=format,
        images=len(truth.images),
        labels=len(truth.labels) - ignored,
        splits={name: splits[name] for name in ("train", "val", "test") if name in splits},
        ignored=ignored,
        ignored_as=ignored_as,
        unmapped=int(truth.boxes.unmapped.sum()),
        greyed=painted,
        notes=notes.lines(),
    )
