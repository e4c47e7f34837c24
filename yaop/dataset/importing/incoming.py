"""Turning a source that has been read into the tables that an import merges into a dataset."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from yaop.arrays import Bools
from yaop.dataset.importing.intake import Intake
from yaop.errors import InputError
from yaop.formats.labels import assembly
from yaop.formats.labels.labelset import ConversionNotes, LabelSet, SourceImage
from yaop.formats.labels.outgoing import DECIMALS
from yaop.formats.labels.rescaling import upright_size
from yaop.geometry.box_math import area
from yaop.records.boxes import Boxes
from yaop.records.rows import Category, Image, Split
from yaop.records.table import Table

if TYPE_CHECKING:
    from shapely.geometry.base import BaseGeometry


@dataclass(frozen=True)
class IncomingSource:
    """A source, with the ids that it would have in a dataset of its own."""

    format: str
    categories: Table[Category]
    images: Table[Image]
    boxes: Boxes
    difficult: Bools
    unmapped: dict[int, "BaseGeometry"]
    """The outline of each image's unmapped ground, under the image's id."""
    misdeclared: dict[int, tuple[int, int]]
    """The declared width and height of each image whose true size is different, under the image's id."""
    own_licence: set[int]
    """The ids of the images whose licence the source itself states."""
    sent_unlabelled: set[int]
    """The ids of the images that were exported to be labelled."""
    confirmed: set[int]
    """The ids of the images that have labels, or that a person confirmed as empty."""
    read_blob: Callable[[str], bytes]
    """Reads the blob that an image's `pixels` names, which is not in the dataset yet."""
    unnamed_class: bool = False
    """Whether the source is masks of one class, which is called "landslide" only because nothing names it."""


def _note_flaws(found: LabelSet, names: list[str], notes: ConversionNotes) -> None:
    first_with: dict[str, str] = {}
    for entry, name in zip(found.entries, names, strict=True):
        if entry.blob and (first := first_with.setdefault(entry.blob, name)) != name:
            notes.add("Images that are exact copies of another, kept (see `yaop qa`)", f"{name} of {first}")
        if entry.picture is None:
            if not (entry.width_px and entry.height_px):
                raise InputError(
                    f'{entry.place}: the image "{name}" was not found, and its size is not given. '
                    "Give the images' folder with --images."
                )
            notes.add("Images that were not found and have no pixels yet (import again with --images)", name)
        notes.add(
            "Images with unmapped ground, which is ignored in training and scoring", name, entry.unmapped is not None
        )
    xyxy, image = found.boxes.xyxy, found.boxes.image_id
    sizes = np.array(list(map(upright_size, found.entries))).reshape(-1, 2)[image]
    outside = (xyxy[:, :2] < -1) | (xyxy[:, 2:] > sizes + 1)
    for finding, mask in {
        "Boxes that reach outside their image, kept as they are": outside.any(axis=1),
        "Boxes with no area, kept as they are": area(xyxy) == 0,
        "Boxes marked difficult, which count as ground truth (see --difficult)": found.difficult,
        "Ignored regions": found.boxes.crowd,
    }.items():
        if mask.any():
            notes.add(finding, names[image[mask.argmax()]], int(mask.sum()))


def _rounded(boxes: Boxes) -> Boxes:
    """Round the corners, so that one box has the same numbers in every format. An area equal to the box's is NaN."""
    xyxy = boxes.xyxy.round(DECIMALS)
    own_area = ~np.isclose(boxes.area, area(boxes.xyxy), rtol=1e-7, atol=1e-6)
    return replace(boxes, xyxy=xyxy, area=np.where(own_area, boxes.area, np.nan))


def _apply_terms(
    entries: list[SourceImage], names: list[str], licence: str | None, credit: str | None, notes: ConversionNotes
) -> None:
    """Give the user's licence to the images that state none, and add the user's credit to the source's own."""
    for entry, name in zip(entries, names, strict=True):
        if entry.licence and licence not in (None, entry.licence):
            notes.add("Images that keep their own licence, and not the one given", f'{name}, "{entry.licence}"')
        entry.licence = entry.licence or licence
        if credit and credit not in (entry.credit or ""):
            entry.credit = f"{entry.credit}; {credit}" if entry.credit else credit


def _forget_unknown_licences(entries: list[SourceImage]) -> None:
    """Remove words such as "Unknown" and "undefined", which tools write where nobody chose a licence."""
    if stated := [entry for entry in entries if entry.licence]:
        from yaop.dataset.releases.licences import is_licence

        for entry in stated:
            entry.licence = entry.licence if is_licence(entry.licence) else None


def incoming_source(
    found: LabelSet,
    format: str,
    splits: list[Split | None],
    licence: str | None,
    credit: str | None,
    blobs: Intake,
    notes: ConversionNotes,
) -> IncomingSource:
    """Return a source's tables, and note its flaws. `splits` gives the split of each entry."""
    entries = found.entries
    names = assembly.entry_names(entries, notes)
    _note_flaws(found, names, notes)
    ids = assembly.entry_ids(entries, names, notes)
    by_id = dict(zip(ids.tolist(), entries, strict=True))
    _forget_unknown_licences(entries)
    own_licence = {image_id for image_id, entry in by_id.items() if entry.licence}
    _apply_terms(entries, names, licence, credit, notes)
    images = assembly.image_table(
        entries,
        ids,
        names,
        splits,
        pixels=[entry.blob for entry in entries],
        footprint=[entry.footprint for entry in entries],
        colouring=msgspec.to_builtins([entry.colouring for entry in entries]),
    )
    return IncomingSource(
        format=format,
        categories=assembly.category_table(found),
        images=images,
        boxes=_rounded(assembly.identified_boxes(found, ids)),
        difficult=found.difficult,
        unmapped=assembly.unmapped_outlines(entries, ids),
        misdeclared={
            image_id: declared
            for image_id, entry in by_id.items()
            if 0 not in (declared := (entry.width_px, entry.height_px)) and declared != upright_size(entry)
        },
        own_licence=own_licence,
        sent_unlabelled={image_id for image_id, entry in by_id.items() if entry.sent_unlabelled},
        confirmed={image_id for image_id, entry in by_id.items() if entry.confirmed},
        read_blob=blobs.read,
    )
