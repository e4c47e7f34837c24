"""Pairing an image's labels by their outlines, where boxes would mislead.

A mask joins objects that touch and separates the parts of one object, and some tools separate parts too. So one stored
label may come back as several, or several as one.
"""

from collections.abc import Iterator

import numpy as np
import shapely
from msgspec.structs import replace
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from shapely.geometry.base import BaseGeometry

from yaop.arrays import Ints
from yaop.dataset.importing.label_pairing import SAME_OBJECT_IOU, LabelPairs, corner_array
from yaop.dataset.importing.outline_comparison import NOTHING, SourceLimits, pixelated, shape_of, union_of
from yaop.formats.labels.outgoing import corners
from yaop.geometry.box_math import covered, iou
from yaop.geometry.mending import areas_of
from yaop.records.outline_column import outline_wkb
from yaop.records.rows import Label

_Cluster = tuple[list[Label], list[Label]]

_CLOSE_IOU = 0.8
"""An outline whose bounds have this IoU with a box is that box's outline, whatever else lies near."""


def _with_shape(label: Label, shape: BaseGeometry) -> Label:
    x1, y1, x2, y2 = shape.bounds
    return replace(label, x1=x1, y1=y1, x2=x2, y2=y2, area=shape.area, outline=outline_wkb(shape))


def _clusters(olds: list[Label], news: list[Label], old_rows: Ints, new_rows: Ints) -> Iterator[_Cluster]:
    """Yield the groups of labels that some links join. Link n joins `old_rows[n]` to `new_rows[n]`."""
    size = len(olds) + len(news)
    links = coo_array((np.ones(len(old_rows)), (old_rows, new_rows + len(olds))), (size, size))
    clusters: dict[int, _Cluster] = {}
    numbers = connected_components(links, directed=False)[1].tolist()
    for row, (label, number) in enumerate(zip([*olds, *news], numbers, strict=True)):
        clusters.setdefault(number, ([], []))[row >= len(olds)].append(label)
    return (cluster for cluster in clusters.values() if all(cluster))


def _overlapping(olds: list[Label], news: list[Label]) -> Iterator[_Cluster]:
    """Yield the clusters in which old and new outlines share some area."""
    mine, theirs = (np.fromiter(map(shape_of, labels), object) for labels in (olds, news))
    new, old = shapely.STRtree(mine).query(theirs, "intersects")
    linked = ~shapely.touches(mine[old], theirs[new])
    return _clusters(olds, news, old[linked], new[linked])


def _on_each_other(boxes: list[Label], patches: list[Label]) -> Iterator[_Cluster]:
    """Yield the clusters of boxes and outlines of one class, in which one box lies mostly inside another."""
    mine, theirs = corner_array(boxes), corner_array(patches)
    new, old = shapely.STRtree(np.asarray(shapely.box(*mine.T))).query(shapely.box(*theirs.T))
    classes = [np.array([label.category_id for label in labels]) for labels in (boxes, patches)]
    inside = np.maximum(covered(mine[old], theirs[new]), covered(theirs[new], mine[old]))
    linked = (classes[0][old] == classes[1][new]) & (inside > 0.5)
    return _clusters(boxes, patches, old[linked], new[linked])


def _shared_out(new: BaseGeometry, olds: list[BaseGeometry], hidden: BaseGeometry) -> list[BaseGeometry]:
    """Divide a patch of a mask among the objects that it joins. Each piece that was painted goes to the nearest."""
    olds = list(map(pixelated, olds))
    new = pixelated(new)
    shares = [[old.intersection(new.union(hidden))] for old in olds]
    for piece in shapely.get_parts(areas_of(new.difference(shapely.union_all(olds)))):
        shares[int(np.nanargmin(shapely.distance(piece.representative_point(), olds)))].append(piece)
    return [areas_of(shapely.union_all(pieces)) for pieces in shares]


def _pair_cluster(
    labels: LabelPairs, olds: list[Label], news: list[Label], limits: SourceLimits, hidden: BaseGeometry
) -> None:
    shapes, whole = list(map(shape_of, olds)), union_of(news)
    if limits.shows(whole, shapely.union_all(list(map(pixelated, shapes)) if limits.is_mask else shapes), hidden):
        shares = shapes
    elif len(olds) == 1 and (limits.is_mask or len(news) <= shapely.get_num_geometries(shapes[0]) > 1):
        shares = [whole]
    elif limits.is_mask:
        shares = _shared_out(whole, shapes, hidden)
    elif len(olds) == len(news) == 1 and whole.intersection(shapes[0]).area >= SAME_OBJECT_IOU * whole.area:
        shares = [whole]
    else:
        return
    for new in news:
        del labels.new[new.id]
    for old, shape, share in zip(olds, shapes, shares, strict=True):
        if share is shape or (len(olds) > 1 and limits.shows(share, shape, hidden)):
            labels.add(old, replace(old, id=news[0].id, crowd=news[0].crowd), same_outline=True)
        elif share.area:
            labels.add(old, news[0] if len(olds) == len(news) == 1 else _with_shape(news[0], share))


def _pair_unedited(labels: LabelPairs, olds: list[Label], news: list[Label], limits: SourceLimits) -> None:
    """Pair the outlines that came back one for one, so that a new or edited neighbour does not involve them."""
    old_shapes, new_shapes = list(map(shape_of, olds)), list(map(shape_of, news))
    for row, column in shapely.STRtree(old_shapes).query(new_shapes).T.tolist():
        old, new = olds[column], news[row]
        near = np.allclose(old_shapes[column].bounds, new_shapes[row].bounds, rtol=0, atol=1)
        if near and old.id in labels.old and new.id in labels.new and limits.shows(new_shapes[row], old_shapes[column]):
            labels.add(old, new, same_outline=True)


def _outlined(labels: dict[int, Label], category: int) -> list[Label]:
    return [one for one in labels.values() if one.category_id == category and one.outline and not one.outline_state]


def pair_by_outlines(labels: LabelPairs, limits: SourceLimits, unmapped: BaseGeometry | None) -> None:
    """Pair the labels that have outlines on both sides. The source's are joined or divided to match the stored ones."""
    arrived = [*labels.new.values(), *(new for _, new in labels.pairs)]
    for category in sorted({label.category_id for label in labels.new.values()}):
        olds, news = _outlined(labels.old, category), _outlined(labels.new, category)
        if not (olds and news):
            continue
        if not limits.is_mask:
            _pair_unedited(labels, olds, news, limits)
            news = _outlined(labels.new, category)
        olds = [old for old in _outlined(labels.old, category) if old.state != "dismissed"]
        hidden = NOTHING
        if limits.is_mask:
            hidden = union_of(new for new in arrived if new.category_id != category).union(unmapped or NOTHING)
        for cluster in _overlapping(olds, news) if olds and news else ():
            _pair_cluster(labels, *cluster, limits, hidden)


def _is_bare_box(label: Label) -> bool:
    return label.state != "dismissed" and (label.outline is None or label.outline_state is not None)


def match_outlines_to_boxes(labels: LabelPairs, *, is_mask: bool, overwrite: bool) -> list[Label]:
    """Settle the outlines that lie on boxes which they do not clearly fit, and return those that are left out.

    Patches of a mask that together fill one box become its outline. Where boxes and outlines meet in any other way,
    no box gets an outline, and no outline is added as a second label of the same landslide. With `overwrite` the
    source decides such cases.
    """
    loose = [
        (old, new)
        for old, new in labels.pairs
        if new.outline and _is_bare_box(old) and iou(np.array(corners(old)), np.array(corners(new))) < _CLOSE_IOU
    ]
    boxes = [old for old, _ in loose] + list(filter(_is_bare_box, labels.old.values()))
    patches = [new for _, new in loose] + [new for new in labels.new.values() if new.outline]
    paired, undone, joined, left_out = {old.id for old, _ in loose}, set[int](), [], []
    for olds, news in _on_each_other(boxes, patches) if boxes and patches else ():
        if is_mask and len(olds) == 1:
            whole = news[0] if len(news) == 1 else _with_shape(news[0], union_of(news))
            if iou(*corner_array([olds[0], whole])) >= SAME_OBJECT_IOU:
                joined.append((olds[0], whole))
            elif overwrite:
                continue
            else:
                left_out += news
        elif overwrite or not (is_mask or (len(news) < len(olds) and any(old.id in paired for old in olds))):
            # Outlines that were drawn one by one are separate objects, so one that has no partner is new.
            continue
        else:
            left_out += news
        undone.update(old.id for old in olds)
        for new in news:
            labels.new.pop(new.id, None)
    labels.pairs = [(old, new) for old, new in labels.pairs if old.id not in undone]
    for old, new in joined:
        labels.add(old, new)
    return left_out
