"""Find boxes that are too thin, outside their image, or drawn twice."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from yaop.curation.qa.findings import Finding
from yaop.curation.qa.scope import Scope
from yaop.geometry.box_math import clip, covered

_THINNEST_PX = 2
"""A box is reported if it has a side of fewer pixels than this."""
_MOST_ELONGATED = 30
"""A box is also reported if one side is more than this many times as long as the other."""
_SLACK_PX = 1
"""A box may pass the image's edge by this many pixels, because some tools count pixels from 1."""
_DOUBLED_IOU = 0.8
"""Two boxes with this IoU are taken as one box drawn twice. A cluster and one of its members overlap less."""
_THIN_CAUSES = {
    "drawn": "It was drawn by hand, and may be a stray click.",
    "projected": "yaop made it from a site's outline, which looks thin in this view.",
    "imported": "It comes from the imported labels or masks.",
    "model": "A model proposed it.",
}


def degenerate_boxes(scope: Scope) -> Iterator[Finding]:
    """Yield the very thin boxes, each with its likely cause. Ignored regions that yaop projected are not faults."""
    sides = scope.boxes.xyxy[:, 2:] - scope.boxes.xyxy[:, :2]
    short, long = sides.min(axis=1), sides.max(axis=1)
    thin = (short < _THINNEST_PX) | (long > _MOST_ELONGATED * short)
    ignored = scope.labels.has("origin", ["projected"]) & scope.labels.column("crowd")
    margins = np.hstack([scope.boxes.xyxy[:, :2], scope.sizes_of(scope.boxes) - scope.boxes.xyxy[:, 2:]])
    for row in np.flatnonzero(thin & ~ignored):
        label = scope.labels.rows[row]
        # Only an edge along the box's long side can have made it thin.
        is_cut = margins[row, sides[row].argmin() :: 2].min() <= _SLACK_PX
        cause = "It lies along the image's edge, which may have cut it." if is_cut else _THIN_CAUSES[label.origin]
        message = f"A box is very thin: {sides[row, 0]:.4g} by {sides[row, 1]:.4g} pixels. {cause}"
        priority = 0.95 if short[row] < _THINNEST_PX else 0.4
        yield scope.label_finding("degenerate_box", priority, [label], message, "dismiss")


def boxes_out_of_frame(scope: Scope) -> Iterator[Finding]:
    """Yield the boxes that reach outside their image."""
    boxes = scope.boxes
    inside = replace(boxes, xyxy=clip(boxes.xyxy, *scope.sizes_of(boxes).T))
    beyond, kept = np.abs(boxes.xyxy - inside.xyxy).max(axis=1), covered(boxes.xyxy, inside.xyxy)
    for row in np.flatnonzero(beyond > _SLACK_PX).tolist():
        label = scope.labels.rows[row]
        if kept[row] == 0:
            yield scope.label_finding("out_of_frame", 0.95, [label], "A box lies wholly outside its image.", "dismiss")
        else:
            message = f"A box runs {beyond[row]:.0f} pixels past the edge; {1 - kept[row]:.0%} of it is outside."
            priority = 0.95 - 0.55 * kept[row] ** 4
            yield scope.label_finding(
                "out_of_frame", priority, [label], message, "replace", scope.suggestion(inside, row)
            )


def doubled_boxes(scope: Scope) -> Iterator[Finding]:
    """Yield the pairs of boxes that are nearly equal."""
    for first, second, overlap in zip(*scope.pairs(scope.boxes, scope.boxes, _DOUBLED_IOU), strict=True):
        if first < second:
            # The one to keep comes first: a person's box before a projected one, then one that has a site.
            # If only the other has an outline, the fix passes that on.
            labels = [scope.labels.rows[first], scope.labels.rows[second]]
            labels.sort(key=lambda label: (label.origin in ("projected", "model"), label.site_id is None))
            classes = {scope.class_name(label.category_id) for label in labels}
            sites = {label.site_id for label in labels} - {None}
            message = f"Two boxes are nearly the same (IoU {overlap:.2f})"
            if len(classes) > 1:
                yield scope.label_finding(
                    "doubled_box", 0.6, labels, f"{message}, but are {' and '.join(sorted(classes))}."
                )
            elif len(sites) > 1:
                yield scope.label_finding("doubled_box", 0.5, labels, f"{message}, for two sites that may be one.")
            else:
                yield scope.label_finding("doubled_box", 0.5 + 0.4 * overlap, labels, f"{message}.", "dismiss")
