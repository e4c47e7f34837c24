"""The sets of images on which a suite's rows are trained and scored."""

from collections.abc import Sequence
from dataclasses import dataclass

from yaop.dataset.store import Dataset
from yaop.dataset.truth_selection import Unverified, truth_of
from yaop.detectors.validation import validation_truth
from yaop.errors import InputError, counted
from yaop.evaluation.outline_checks import require_known_shapes, require_outlines
from yaop.progress import log
from yaop.records.boxes import Boxes
from yaop.records.outline_column import Shapes
from yaop.records.rows import ViewKind
from yaop.records.truth import Truth


@dataclass(frozen=True, eq=False)
class Stage:
    """The images on which every row is trained and scored once: a whole dataset, or some of its kinds of view."""

    dataset: Dataset
    view: ViewKind | None
    """The kind of view that distinguishes this stage from the suite's others, or None if there is only one stage."""
    views: tuple[ViewKind, ...] | None
    val: Truth | None
    test: Truth
    shapes: Shapes


def stages_of(
    dataset: Dataset,
    each: Sequence[ViewKind],
    asked: tuple[ViewKind, ...],
    unverified: Unverified | None,
    shapes: Shapes,
) -> list[Stage]:
    """Return a stage for each of the suite's kinds of view or, if it names none, one stage for the kinds asked for."""
    require_known_shapes(shapes)
    if each and asked:
        raise InputError(
            f"the suite compares {' and '.join(each)} views itself. Leave out --views, or edit a copy of it."
        )
    kinds: dict[ViewKind | None, tuple[ViewKind, ...] | None] = {kind: (kind,) for kind in each}
    stages = []
    for view, views in (kinds or {None: asked or None}).items():
        val = validation_truth(dataset, views, unverified)
        test = truth_of(dataset, split="test", views=views, unverified=unverified)
        for truth in (val, test) if shapes == "outlines" else ():
            if truth:
                require_outlines(truth, Boxes.of([]))
        stages.append(Stage(dataset, view, views, val, test, shapes))
    if any(stage.test.boxes.crowd.all() for stage in stages):
        raise InputError(f"{dataset} has no labels to score against in its test split. Label and review some first.")
    targets = [set(stage.test.images.column("view.target")) for stage in stages]
    if unpaired := set.union(*targets) - set.intersection(*targets):
        log.warning(
            f"One of the kinds of view is missing for {counted(len(unpaired), 'test site')}, so the rows differ in "
            "their sites as well as their views. Capture the missing views for a fair comparison."
        )
    return stages
