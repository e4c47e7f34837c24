"""Describing the old and new values of a row's fields, so that a reader sees what differs."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest
from typing import Any

_TITLES = {"category_id": "class", "site_id": "site", "geometry": "outline"}
_LONGEST = 60
"""A value is cut to this many characters."""
_CONTEXT = 15
"""Two long values are shown from this many characters before their first difference."""


def _text(value: object) -> str:
    if isinstance(value, list):
        return "[" + ", ".join(map(_text, value)) + "]"
    return "none" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)


def _old_and_new(old: object, new: object) -> str:
    texts = [_text(old), _text(new)]
    texts = [repr(old), repr(new)] if texts[0] == texts[1] else texts
    shared = next((at for at, (one, other) in enumerate(zip_longest(*texts)) if one != other), 0)
    if max(map(len, texts)) > _LONGEST and shared > _CONTEXT:
        texts = ["..." + text[shared - _CONTEXT :] for text in texts]
    return " -> ".join(text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..." for text in texts)


def _shape_change(old: str | None, new: str | None, *, on_ground: bool) -> str:
    """Describe two shapes, given as WKT, by their areas and by how far apart their centres are."""
    import shapely

    from yaop.geometry.frame import LocalFrame

    shapes, unit = [shapely.from_wkt(old), shapely.from_wkt(new)], "m" if on_ground else "px"
    if on_ground and (known := next(filter(None, shapes), None)):
        frame = LocalFrame(known.centroid.x, known.centroid.y)
        shapes = [shape and frame.in_metres(shape) for shape in shapes]
    sizes = [
        "none" if not shape else f"{shape.area:,.0f} {unit}²" if shape.area else f"a {shape.geom_type.lower()}"
        for shape in shapes
    ]
    first, second = shapes
    if not first or not second:
        return " -> ".join(sizes)
    moved = first.centroid.distance(second.centroid)
    return f"{' -> '.join(sizes)}, centre moved {moved:,.1f} {unit}"


def _differences(field: str, old: Any, new: Any, outline: str) -> Iterator[str]:
    title = _TITLES.get(field, field)
    if field in ("geometry", "footprint", "outline"):
        happened = f"{outline}: " if outline and field == "outline" else "redrawn: " if old and new else ""
        yield f"{title} {happened}{_shape_change(old, new, on_ground=field != 'outline')}"
        return
    parts = [old, new]
    if field == "attributes":
        # A program may have stored text that is not JSON, which is then shown as it is.
        with suppress(ValueError):
            parts = [json.loads(part or "{}") for part in parts]
    if all(isinstance(part, dict) for part in parts) and parts[0] != parts[1]:
        for key in parts[0] | parts[1]:
            if (was := parts[0].get(key)) != (now := parts[1].get(key)):
                yield f"{title}.{key} {_old_and_new(was, now)}"
    else:
        yield f"{title} {_old_and_new(old, new)}"


def describe_fields(fields: dict[str, tuple[Any, Any]], outline: Sequence[str] = ()) -> str:
    """Return the changes of some fields on one line. Of a camera or of attributes, only what differs is named.

    `outline` has the words for what happened to a label's outline, which are clearer than its stored state.
    """
    happened = " and ".join(outline)
    shown = {field: values for field, values in fields.items() if not (happened and field == "outline_state")}
    texts = [text for field, (old, new) in shown.items() for text in _differences(field, old, new, happened)]
    return ", ".join([*texts, f"outline {happened}"] if happened and "outline" not in fields else texts)
