"""Choose a confidence threshold: the one with the best score on validation images that show no test ground.

The score is F1 for boxes, and area IoU for outlines.
A release that holds its test split back has exactly those validation images. Its users therefore choose the same
threshold as the keeper of the complete dataset.
"""

from collections.abc import Collection

from yaop.dataset.held_ground import without_test_ground
from yaop.dataset.store import Dataset
from yaop.dataset.truth_selection import Unverified, truth_of
from yaop.errors import InputError, counted
from yaop.evaluation.judgement import Judgement
from yaop.evaluation.outline_checks import require_outlines
from yaop.records.boxes import Boxes
from yaop.records.outline_column import Shapes
from yaop.records.truth import Truth

CRITERIA: dict[Shapes, str] = {"boxes": "F1", "outlines": "area IoU"}
"""The name of the figure by which a threshold is chosen."""


def validation_truths(
    dataset: Dataset, views: str | Collection[str] | None = None, unverified: Unverified | None = None
) -> tuple[Truth, Truth]:
    """Return the whole val split, and the part of it that shows no test ground, on which thresholds are chosen."""
    tables = without_test_ground(dataset)
    if unverified is None and not len(tables["visits"]):
        # Where only test sites were visited, verified-only truth would leave the val split with no labels.
        unverified = "truth"
    whole = truth_of(dataset, split="val", views=views, unverified=unverified)
    return whole, whole.where(whole.images.has("id", tables["images"].column("id")))


def no_best_threshold(validation: Truth, boxes: int, source: object, shapes: Shapes = "boxes") -> InputError:
    """Return the error for when none of this number of boxes matches a label on the validation images."""
    images = f"the {counted(len(validation.images), 'validation image')} of {validation.name}"
    if not len(validation.images):
        cause = f"every validation image of {validation.name} overlaps the test split"
        way_out = "Split it again with `yaop dataset split --resplit`"
    elif validation.boxes.crowd.all():
        cause, way_out = f"there is no ground-truth box on {images}", "Label or confirm some landslides there"
    else:
        no_match = "no predicted box matches a label" if shapes == "boxes" else "no outline touches a label"
        found = no_match if boxes else "there is no box"
        cause, way_out = f"{source}: {found} on {images}", "Check that the detector ran on the val split"
    return InputError(
        f"{cause}, so a confidence threshold cannot be chosen by {CRITERIA[shapes]}.\n"
        f"{way_out}, or give the threshold yourself with --min-score."
    )


def best_threshold(
    validation: Truth, boxes: Boxes, source: object = "the validation predictions", *, shapes: Shapes = "boxes"
) -> float:
    """Return the best threshold, and stop if there is none. Boxes on other images are ignored."""
    boxes = boxes.on(validation.images)
    if shapes == "outlines":
        require_outlines(validation, boxes, source)
    best = Judgement(validation, boxes, shapes).best_threshold if len(boxes) else None
    if best is None:
        raise no_best_threshold(validation, len(boxes), source, shapes)
    return best
