"""Break the scores down by class, size, material, kind of view, tilt and field verification."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from yaop.arrays import Floats, Ints
from yaop.evaluation.judgement import Judgement
from yaop.evaluation.score_results import LandslideFree, Slice
from yaop.metrics.coco_figures import MEDIUM_PX2, SMALL_PX2
from yaop.metrics.precision_recall import Counts, average_precisions
from yaop.records.truth import Truth

_TILT_STEP_DEG = 15
"""The width of each band of camera tilt, in degrees."""


class _Parts(NamedTuple):
    """The rows of one breakdown, and the row of each label and box. Boxes are in the order of the verdicts.

    `of_box` is None for a property that only labels have, such as the material.
    """

    names: Sequence[str]
    of_label: Ints
    of_box: Ints | None = None


def _coded(values: Sequence[str], order: Sequence[str]) -> tuple[list[str], Ints]:
    names = [*order, "unknown"]
    number = {name: position for position, name in enumerate(names)}
    return names, np.array([number.get(value, len(order)) for value in values], np.int64)


def _size(area: Floats) -> Ints:
    return np.add(area >= SMALL_PX2, area >= MEDIUM_PX2, dtype=np.int64)


def _by_site(truth: Truth) -> Iterator[tuple[str, _Parts]]:
    if not len(truth.sites) and not truth.statuses:
        return
    site_ids = truth.labels.column("site_id")
    materials = dict(zip(truth.sites.column("id"), truth.sites.column("material"), strict=True))
    if any(materials.values()):
        yield "material", _Parts(*_coded([materials.get(site, "") for site in site_ids], ("soil", "rock")))
    if truth.statuses:
        statuses = [truth.statuses.get(site, "unverified") if site else "no site" for site in site_ids]
        yield "verification", _Parts(*_coded(statuses, ("confirmed", "unverified", "inaccessible", "no site")))


def _by_camera(truth: Truth) -> Iterator[tuple[str, tuple[list[str], Ints]]]:
    tilts = truth.images.column("view.tilt")
    if np.isnan(tilts).all():
        return
    yield "view", _coded(list(truth.images.column("view.kind")), ("ortho", "optimal", "multi"))
    bands = [f"{low}° to under {low + _TILT_STEP_DEG}°" for low in range(0, 91, _TILT_STEP_DEG)]
    yield "tilt", ([*bands, "unknown"], np.nan_to_num(tilts // _TILT_STEP_DEG, nan=len(bands)).astype(np.int64))


def _divisions(judgement: Judgement) -> Iterator[tuple[str, _Parts]]:
    truth, ranking, verdicts = judgement.truth, judgement.ranking, judgement.verdicts
    yield "class", _Parts(list(truth.categories.column("name")), ranking.label_class, verdicts.category)
    # A true positive takes the size of its label, and a false positive has its own size.
    measured = ranking.masks or ranking
    of_label, of_box = _size(measured.labels.area), _size(measured.boxes.area).take(verdicts.row)
    hits = np.flatnonzero(verdicts.label >= 0)
    of_box[hits] = of_label[verdicts.label[hits]]
    yield "size", _Parts(("small", "medium", "large"), of_label, of_box)
    for title, (names, of_image) in _by_camera(truth):
        yield title, _Parts(names, of_image[ranking.label_image], of_image[verdicts.image])
    yield from _by_site(truth)
    if not truth.statuses:
        yield "verification", _Parts(["not field-verified"], np.zeros(len(ranking.labels), np.int64))


def landslide_free(judgement: Judgement, min_score: float) -> LandslideFree:
    """Count the images that have no label of any kind, and those of them that have a false alarm."""
    ranking, verdicts = judgement.ranking, judgement.verdicts
    free = np.bincount(ranking.label_image, minlength=ranking.images) == 0
    alarmed = np.bincount(verdicts.image[verdicts.false_alarms(min_score)], minlength=ranking.images) > 0
    images, with_false_alarm = int(free.sum()), int((free & alarmed).sum())
    return LandslideFree(images, with_false_alarm, with_false_alarm / images if images else None)


def breakdowns(judgement: Judgement, min_score: float) -> dict[str, list[Slice]]:
    """Return every breakdown for which the ground truth has the data. Empty rows are left out."""
    ranking, verdicts, crowd = judgement.ranking, judgement.verdicts, judgement.ranking.labels.crowd
    # Unmapped ground has no class, size or site of its own.
    regions = crowd & ~ranking.labels.unmapped
    found, wrong = verdicts.label[verdicts.found(min_score)], np.flatnonzero(verdicts.false_alarms(min_score))

    def slices(names: Sequence[str], of_label: Ints, of_box: Ints | None) -> Iterator[Slice]:
        def tally(parts: Ints) -> list[int]:
            return list(np.bincount(parts, minlength=len(names)).tolist())

        labels, ignored, tp = tally(of_label[~crowd]), tally(of_label[regions]), tally(of_label[found])
        fp, ap = [0] * len(names), np.zeros(len(names))
        if of_box is not None:
            cell = of_label[~crowd] * ranking.classes + ranking.label_class[~crowd]
            truths = np.bincount(cell, minlength=len(names) * ranking.classes).reshape(len(names), -1)
            fp, ap = tally(of_box[wrong]), average_precisions(verdicts, 0, of_box, truths)
        for part, name in enumerate(names):
            if labels[part] or ignored[part] or fp[part]:
                got, whole = Counts.of(tp[part], fp[part], labels[part] - tp[part]), of_box is not None
                yield Slice(
                    name,
                    labels[part],
                    ignored[part],
                    got.tp,
                    got.fp if whole else None,
                    got.fn,
                    precision=got.precision if whole and got.tp + got.fp else None,
                    recall=got.recall if labels[part] else None,
                    f1=got.f1 if whole and labels[part] else None,
                    ap50=float(ap[part]) if whole and labels[part] else None,
                )

    return {title: list(slices(*parts)) for title, parts in _divisions(judgement)}
