"""Adding a source's images to a dataset: completing those that it has, and renaming others whose name is taken."""

import dataclasses

from msgspec.structs import replace

from yaop.dataset.finding_truth import decided_labels
from yaop.dataset.importing.image_pairing import ImageComparison, ImagePairs, ids_from, other_names
from yaop.dataset.importing.incoming import IncomingSource
from yaop.dataset.importing.unconfirmed_pairs import check_unconfirmed_pairs
from yaop.dataset.store import Dataset
from yaop.formats.labels.labelset import ConversionNotes
from yaop.records.rows import Image


def _licence(old: Image, new: Image, may_loosen: bool, notes: ConversionNotes) -> str | None:
    """Return the new licence, unless the old one forbids sharing. Many tools put a default licence on exports."""
    if not (old.licence and new.licence) or old.licence == new.licence:
        return new.licence or old.licence
    from yaop.dataset.releases.licences import is_licence, is_open

    if not is_licence(new.licence) or (is_licence(old.licence) and not is_open(old.licence) and not may_loosen):
        finding = "Images that keep the dataset's licence (--licence with --replace changes it)"
        notes.add(finding, f'{old.name}, "{old.licence}"')
        return old.licence
    notes.add("Images whose licence was changed", f'{old.name}, from "{old.licence}" to "{new.licence}"')
    return new.licence


def _completed(old: Image, new: Image, own_licence: bool, overwrite: bool, notes: ConversionNotes) -> Image:
    """Return the dataset's image, with the facts that it lacked taken from the source's."""
    if new.split and old.split not in (None, new.split):
        notes.add("Images that stay in the split that the dataset gave them", old.name)
    if old.credit and new.credit not in (None, old.credit):
        notes.add("Images whose credit was changed", f'{old.name}, from "{old.credit}" to "{new.credit}"')
    resized = (old.width_px, old.height_px) != (new.width_px, new.height_px)
    recoloured = bool(old.pixels and new.colouring and old.pixels != new.pixels and not resized)
    if recoloured:
        outcome = "which were replaced" if overwrite else "which were kept (see --replace)"
        notes.add(f"Images that the dataset has in other colours, {outcome}", old.name)
    shown = new if new.pixels and (not old.pixels or (recoloured and overwrite)) else old
    return replace(
        old,
        pixels=shown.pixels,
        width_px=shown.width_px,
        height_px=shown.height_px,
        colouring=shown.colouring or (new.colouring if new.pixels == shown.pixels else None),
        footprint=old.footprint if old.view else new.footprint or old.footprint,
        # An image that has a group and no split was left out as a buffer between splits.
        split=old.split or (new.split if old.group is None else None),
        licence=_licence(old, new, overwrite and not own_licence, notes),
        credit=new.credit or old.credit,
        synthetic=old.synthetic or new.synthetic,
        reviewed=old.reviewed or new.reviewed,
    )


def _as_returned(incoming: IncomingSource, comparison: ImageComparison, pairs: ImagePairs) -> IncomingSource:
    """Return the source without what a tool made up about the images that it was sent to label.

    Tools write an image that nobody opened as an empty one, and Roboflow gives every image a split of its own choice.
    """
    rows = []
    for new in incoming.images if comparison.sent else ():
        old = pairs.rows.get(new.id)
        if old.id in comparison.sent if old else comparison.is_named_after_sent_image(new):
            rows.append(replace(new, reviewed=new.id in incoming.confirmed, split=old.split if old else new.split))
    sent = incoming.sent_unlabelled | {row.id for row in rows}
    return dataclasses.replace(incoming, images=incoming.images.upsert(rows), sent_unlabelled=sent)


def merge_images(
    dataset: Dataset, incoming: IncomingSource, notes: ConversionNotes, *, overwrite: bool
) -> tuple[IncomingSource, dict[int, int]]:
    """Add a source's images to a dataset that is being edited.

    Return the source as the dataset understands it, and the id that each image has in the dataset.
    """
    comparison = ImageComparison(dataset, incoming)
    pairs = comparison.pair(overwrite=overwrite)
    incoming = _as_returned(incoming, comparison, pairs)
    regions = dataset.labels.has("origin", ["unmapped"]) & dataset.labels.has("state", ["accepted"])
    partly_mapped = set(dataset.labels.column("image_id")[regions].tolist())
    decided = set(decided_labels(dataset).column("image_id").tolist()) - set(comparison.sent)
    check_unconfirmed_pairs(dataset, incoming, comparison, pairs, notes, overwrite=overwrite)
    old_names, old_ids = set(dataset.images.column("name")), set(dataset.images.by_id)
    names, taken_ids = old_names | set(incoming.images.column("name")), old_ids | set(incoming.images.by_id)
    rows, ids = [], {}
    for new in incoming.images:
        row = new
        if new.id in pairs.rows:
            row = _completed(pairs.rows[new.id], new, new.id in incoming.own_licence, overwrite, notes)
            if row.id in decided:
                # It was exported with only its decided findings showing, so nobody has seen the rest of it.
                row = replace(row, reviewed=pairs.rows[new.id].reviewed)
            if row.view and row.reviewed > pairs.rows[new.id].reviewed and row.id not in partly_mapped:
                row = replace(row, reviewed_by_hand=True)
        elif new.name in old_names:
            row = replace(row, name=next(name for name in other_names(new) if name not in names))
            if new.pixels:
                notes.add("Images renamed, since a different image has their name", row.name)
            else:
                finding = "Images renamed, since one with other boxes has their name (import again with --images)"
                notes.add(finding, row.name)
        if new.id not in pairs.rows and row.id in old_ids:
            notes.add("Images given an id made from their name, since theirs is taken", row.name, row is new)
            row = replace(row, id=next(other for other in ids_from(row.name) if other not in taken_ids))
        rows.append(row)
        names.add(row.name)
        taken_ids.add(row.id)
        ids[new.id] = row.id
    dataset.images = dataset.images.upsert(rows)
    return incoming, ids
