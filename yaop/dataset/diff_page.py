"""The HTML report of `yaop dataset diff`, with pictures of the boxes and outlines that changed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path

import shapely
from markupsafe import Markup

from yaop import atomic
from yaop.dataset.row_changes import Change, Diff, by_kind
from yaop.dataset.store import Dataset
from yaop.geometry.frame import LocalFrame
from yaop.pages.html import render_page, svg_path
from yaop.pages.thumbnails import IGNORED, PREDICTED, TRUTH, WRONG, Mark, mark_of, thumbnail
from yaop.records.rows import Label

MAX_PICTURES = 200
"""The most images that the page shows, and the most outlines of one table. This limits the page's size."""
MAX_LINES = 500
"""The most changes of one kind that the page lists for each table."""
_SIDE_PX = 512
"""The longer side of a picture, in pixels."""
_COLOURS = {"removed": WRONG, "changed": TRUTH, "added": PREDICTED}
_BOX_FIELDS = {"x1", "y1", "x2", "y2", "image_id"}
_MOST_REPEATS = 4
"""If more labels of one image share some words, those are written on only one. The caption counts them all."""


def _in_turn(changes: list[Change]) -> list[Change]:
    """Take a change of each kind in turn, so that many of one kind do not crowd out the others."""
    groups: dict[object, list[Change]] = {}
    for change in chain.from_iterable(by_kind(changes).values()):
        groups.setdefault((change.kind, change.outline), []).append(change)
    return list(filter(None, chain.from_iterable(zip_longest(*groups.values()))))


def _what_happened(change: Change, label: Label) -> str:
    """Return a few words to write on a label that was added or changed."""
    if change.kind == "added":
        return "added" if label.state == "accepted" else f"added, {label.state}"
    words = [" → ".join(name or "no site" for name in names) for names in change.named.values()]
    words += [label.state] if "state" in change.fields else []
    if not words and (_BOX_FIELDS & change.fields.keys() or (not change.outline and "outline" in change.fields)):
        words = ["moved"]
    outline = [event for event in change.outline if event not in words]
    return ", ".join(words + [f"outline {' and '.join(outline)}"] * bool(outline)) or "changed"


def _old_marks(change: Change, label: Label) -> Iterator[Mark]:
    """Yield dashed marks for whatever part of a label is no longer as it was."""
    was = mark_of(label, WRONG, dashed=True)
    if change.kind == "removed":
        yield replace(was, text="removed")
        return
    if _BOX_FIELDS & change.fields.keys() or (was.unmapped and "outline" in change.fields):
        yield replace(was, colour=TRUTH, outline=was.outline if was.unmapped else None)
    if was.outline and {"removed", "dismissed", "redrawn"}.intersection(change.outline):
        yield replace(was, boxed=False)


def _new_mark(change: Change, label: Label) -> Mark:
    is_new = change.kind == "added" or (change.outline and change.fields.get("outline", ("",))[0] is None)
    return mark_of(label, _COLOURS["added" if is_new else "changed"], _what_happened(change, label))


def _picture(image_id: int, changes: dict[int | str, Change], before: Dataset, after: Dataset) -> tuple[str, Markup]:
    old, new = (dataset.labels.where(dataset.labels.has("image_id", [image_id])) for dataset in (before, after))
    marks = [mark_of(label, IGNORED) for label in new if label.id not in changes and label.state == "accepted"]
    marks += [mark for label in old if label.id in changes for mark in _old_marks(changes[label.id], label)]
    marks += [_new_mark(changes[label.id], label) for label in new if label.id in changes]
    words = Counter(mark.text for mark in marks if mark.text)
    last = {mark.text: mark for mark in marks}
    marks = [
        one if words[one.text] <= _MOST_REPEATS or one is last[one.text] else replace(one, text="") for one in marks
    ]
    dataset = after if after.images.has("id", [image_id]).any() else before
    (image,) = dataset.images.where(dataset.images.has("id", [image_id]))
    caption = "; ".join([image.name, *(f"{text} ({count:,})" for text, count in words.items())])
    return caption, thumbnail(image, dataset.pixels_path(image), marks, _SIDE_PX)


def _touched_images(changes: list[Change], before: Dataset, after: Dataset) -> list[int]:
    """Return the ids of the images whose labels changed, in the order in which to draw them."""
    image_of: dict[int | str, int] = {}
    for labels in (before.labels, after.labels):
        image_of |= zip(labels.column("id").tolist(), labels.column("image_id").tolist(), strict=True)
    return list(dict.fromkeys(image_of[change.id] for change in _in_turn(changes)))


def _drawing(table: str, change: Change, before: Dataset, after: Dataset) -> Markup | None:
    """Return the old and new outline of a site or an area, with north up. Return None if there is none to draw."""
    rows = [dataset.as_stored(table).by_id.get(change.id) for dataset in (before, after)]
    shapes = {is_old: shapely.from_wkb(row.geometry) for is_old, row in zip((True, False), rows, strict=True) if row}
    shapes = {is_old: shape for is_old, shape in shapes.items() if shape}
    if not shapes or not (change.kind == "changed" or any(shape.area for shape in shapes.values())):
        return None
    centre = next(iter(shapes.values())).centroid
    shapes = {is_old: LocalFrame(centre.x, centre.y).in_metres(shape) for is_old, shape in shapes.items()}
    west, south, east, north = shapely.total_bounds(list(shapes.values()))
    side_m = 1.3 * max(east - west, north - south, 10)
    middle, scale = ((west + east) / 2, (south + north) / 2), (1000 / side_m, -1000 / side_m)
    paths = {}
    for is_old, shape in shapes.items():
        placed = shapely.transform(shape, lambda points: (points - middle) * scale).simplify(1)
        paths[is_old] = svg_path(placed if placed.area else placed.buffer(15))
    return Markup(render_page("yaop.dataset", "outlines.svg", paths=paths, colour=_COLOURS[change.kind], side_m=side_m))


def _drawings(table: str, changes: list[Change], before: Dataset, after: Dataset) -> list[tuple[Change, Markup]]:
    reshaped = _in_turn([change for change in changes if change.kind != "changed" or "geometry" in change.fields])
    drawings = ((change, _drawing(table, change, before, after)) for change in reshaped[:MAX_PICTURES])
    return [(change, drawing) for change, drawing in drawings if drawing]


def _state_name(dataset: Dataset) -> str:
    if not dataset.stored:
        return "an empty dataset"
    state = ", ".join(dataset.tags) or ("an untagged version" if dataset.committed else "the uncommitted state")
    return f"{state} of {dataset.root.resolve().name}"


def write_diff_page(result: Diff, before: Dataset, after: Dataset, path: Path) -> None:
    """Write the differences as one self-contained HTML file."""
    changes, touched = {change.id: change for change in result.labels}, _touched_images(result.labels, before, after)
    page = render_page(
        "yaop.dataset",
        "diff.html",
        name=after.root.resolve().name,
        states=[(_state_name(dataset), dataset.hash[:12]) for dataset in (before, after)],
        synthetic=bool(after.images.column("synthetic").any()),
        sections={name: by_kind(own) for name, own in result.sections().items()},
        pictures=[_picture(image_id, changes, before, after) for image_id in touched[:MAX_PICTURES]],
        outlines=result.outlines,
        unmapped=any(dataset.labels.has("origin", ["unmapped"]).any() for dataset in (before, after)),
        touched=len(touched),
        drawings={table: _drawings(table, getattr(result, table), before, after) for table in ("sites", "areas")},
        max_lines=MAX_LINES,
        max_pictures=MAX_PICTURES,
        colours=_COLOURS,
        unchanged=IGNORED,
    )
    atomic.write_text(path, page)
