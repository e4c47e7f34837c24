"""Pictures of a detector's worst misses and false alarms."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from markupsafe import Markup
from msgspec import structs

from yaop.evaluation.judgement import Judgement
from yaop.geometry.box_math import iou
from yaop.metrics.box_pairs import Pairs
from yaop.metrics.mask_pairs import overlapping_masks
from yaop.metrics.mistakes import KINDS, Mistakes
from yaop.pages.thumbnails import PREDICTED, WRONG, marks_of, thumbnail
from yaop.records.boxes import Boxes

_PICTURES = 12
"""The number of pictures in each gallery. It is kept small because they are embedded in the page."""
_MOST_MARKS = 100
"""At most this many labels, and as many predicted boxes, are drawn in one picture."""


@dataclass(frozen=True)
class ErrorPicture:
    """A picture of one error, with the name of its image."""

    picture: Markup
    image: str
    caption: str


def _picture(judgement: Judgement, min_score: float, image: int, wrong: Boxes, text: str, caption: str) -> ErrorPicture:
    truth, ranking = judgement.truth, judgement.ranking
    row = truth.images.where(np.arange(ranking.images) == image).rows[0]
    labels = ranking.labels[ranking.label_image == image]
    # Unmapped ground goes first, so that it is drawn under the boxes and is never among those left out.
    labels = labels[np.argsort(~labels.unmapped, kind="stable")[:_MOST_MARKS]]
    boxes = ranking.boxes[(ranking.box_image == image) & (ranking.boxes.score >= min_score)][:_MOST_MARKS]
    marks = partial(marks_of, outlines=judgement.shapes == "outlines")
    others, error = [*marks(labels), *marks(boxes, PREDICTED)], replace(marks(wrong, WRONG)[0], text=text)
    if not row.width_px or not row.height_px:
        # Labels given in memory have no image size, so the picture is made just large enough for the boxes.
        width, height = np.array([mark.xyxy[2:] for mark in (*others, error)]).max(axis=0) * 1.05 + 1
        row = structs.replace(row, width_px=int(width), height_px=int(height))
    return ErrorPicture(thumbnail(row, truth.files.pixels_path(row), [*others, error]), row.name, caption)


def _class_prefix(judgement: Judgement, category: int) -> str:
    categories = judgement.truth.categories
    return f"{categories.rows[category].name}: " if len(categories) > 1 else ""


def _nearest(judgement: Judgement, min_score: float, label: int) -> str:
    ranking = judgement.ranking
    rows = np.flatnonzero((ranking.box_image == ranking.label_image[label]) & (ranking.boxes.score >= min_score))
    measured = ranking.masks or ranking
    overlap = iou(measured.boxes.xyxy[rows], measured.labels.xyxy[label])
    if ranking.masks is not None:
        touching = Pairs(rows, np.full(len(rows), label), overlap).where(overlap > 0)
        overlap = overlapping_masks(ranking.masks, touching, ranking.labels.crowd, least=0).overlap
    best = overlap.max(initial=0)
    return f"the nearest detection has IoU {best:.2f}" if best else "no detection touches it"


def worst_misses(judgement: Judgement, mistakes: Mistakes, min_score: float) -> list[ErrorPicture]:
    """Return pictures of the missed labels, with at most one for each site.

    Labels that no box matches come first, then those matched at the lowest confidence. Ties go to the larger label.
    """
    ranking, verdicts = judgement.ranking, judgement.verdicts
    found_at = np.full(len(ranking.labels), -np.inf)
    found_at[verdicts.label[verdicts.label >= 0]] = verdicts.score[verdicts.label >= 0]
    missed = mistakes.missed[np.lexsort((-ranking.labels.area[mistakes.missed], found_at[mistakes.missed]))]
    worst: dict[str | int, int] = {}
    for site, label in zip(judgement.truth.labels.column("site_id")[missed], missed.tolist(), strict=True):
        worst.setdefault(site or label, label)
    pictures = []
    for label in list(worst.values())[:_PICTURES]:
        image, missing = ranking.label_image[label], ranking.labels[label : label + 1]
        when = f"found only at confidence {found_at[label]:.2g}" if np.isfinite(found_at[label]) else "never found"
        nearest = _nearest(judgement, min_score, label)
        caption = f"{_class_prefix(judgement, ranking.label_class[label])}{when}; {nearest}"
        pictures.append(_picture(judgement, min_score, image, missing, "missed", caption))
    return pictures


def worst_false_alarms(judgement: Judgement, mistakes: Mistakes, min_score: float) -> list[ErrorPicture]:
    """Return pictures of the most confident false positives."""
    truth, verdicts = judgement.truth, judgement.verdicts
    pictures = []
    for alarm in np.argsort(-verdicts.score[mistakes.place], kind="stable")[:_PICTURES]:
        place, decoy = mistakes.place[alarm], mistakes.decoy[alarm]
        caption = _class_prefix(judgement, verdicts.category[place]) + KINDS[mistakes.kind[alarm]].replace("_", " ")
        caption += f", at confidence {verdicts.score[place]:.2g}"
        if decoy >= 0:
            caption += f"; on a site rejected as {truth.reasons[truth.rejected.column('site_id')[decoy]]}"
        wrong, text = judgement.ranking.boxes[verdicts.row[place : place + 1]], f"{verdicts.score[place]:.2f}"
        pictures.append(_picture(judgement, min_score, verdicts.image[place], wrong, text, caption))
    return pictures
