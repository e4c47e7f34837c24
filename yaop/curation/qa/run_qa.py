"""Run the checks on a dataset, and rank their findings."""

import os
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

from yaop import atomic
from yaop.curation.dataset_predictions import predictions_on
from yaop.curation.qa import box_checks, duplicate_checks, site_checks
from yaop.curation.qa.agreement import compare_labels
from yaop.curation.qa.centre_bias import centre_bias, fixed_box_score
from yaop.curation.qa.empty_views import labelled_in_another_view
from yaop.curation.qa.findings import KINDS, Finding, Kind
from yaop.curation.qa.image_checks import poor_pictures
from yaop.curation.qa.last_run import remember_run
from yaop.curation.qa.qa_report import QaReport
from yaop.curation.qa.scope import Scope
from yaop.curation.qa.shape_checks import bad_outlines
from yaop.curation.qa.stored_decisions import with_verdicts
from yaop.curation.qa.visit_checks import FAR_M, distant_visits
from yaop.dataset.overlaps.search import visual_overlaps
from yaop.dataset.store import DatasetRef, open_dataset
from yaop.dataset.truth_selection import choose_images
from yaop.dataset.truth_sources import load_truth
from yaop.errors import InputError, counted
from yaop.pages.report_path import report_path
from yaop.progress import log
from yaop.records.boxes import PredictionsRef
from yaop.records.rows import Image
from yaop.records.table import Table

_NEED_PREDICTIONS: set[Kind] = {"missing_label", "wrong_label", "loose_label"}

DEFAULT_PICTURES = 240
"""How many findings the report draws unless the user asks for another number."""


def _kinds(asked: str | Collection[str] | None, *, predictions: bool, compare: bool) -> set[Kind]:
    """Return the kinds of finding to look for. By default these are all that the given inputs allow."""
    lacking: dict[Kind, str] = {} if predictions else dict.fromkeys(_NEED_PREDICTIONS, "--predictions")
    if not compare:
        lacking["disagreement"] = "--compare"
    if asked is None:
        return set(KINDS) - lacking.keys()
    words = {word.strip().lower().replace("-", "_") for word in (asked.split(",") if isinstance(asked, str) else asked)}
    if unknown := sorted(words - set(KINDS)):
        raise InputError(f'"{unknown[0]}" is not a kind of finding. Choose from {", ".join(KINDS)}.')
    kinds = {kind for kind in KINDS if kind in words}
    if predictions and not kinds & _NEED_PREDICTIONS:
        raise InputError(f"none of these kinds uses predictions. Add one of {', '.join(sorted(_NEED_PREDICTIONS))}.")
    for kind in sorted(kinds & lacking.keys()):
        raise InputError(f"{kind} can be looked for only with {lacking[kind]}.")
    return kinds


def _readable(images: Table[Image], findings: list[Finding]) -> Table[Image]:
    return images.where(~images.has("name", [each.images[0] for each in findings if each.kind == "unreadable"]))


def _pixel_findings(scope: Scope, kinds: set[Kind]) -> Iterator[Finding]:
    """Check the pixels. Duplicates are sought in the whole dataset, since a copy may be outside the scope."""
    dataset = scope.dataset
    whole, repeated = Scope(dataset, dataset.images), kinds & {"duplicate", "overlap", "views_disagree"}
    if not repeated and not kinds & {"blank", "blurred", "unreadable"}:
        return
    if absent := sum(dataset.pixels_path(image) is None for image in scope.images):
        log.warning(f"only the labels and cameras were checked for {counted(absent, 'image')} with no pixels.")
    poor = list(poor_pictures(whole if repeated else scope))
    yield from poor
    if repeated:
        overlaps = visual_overlaps(_readable(dataset.images, poor), dataset)
        yield from duplicate_checks.identical_images(whole)
        yield from duplicate_checks.overlapping_images(whole, overlaps)
        yield from duplicate_checks.leaking_views(whole)
        yield from duplicate_checks.labelled_in_one_only(whole, overlaps)


def _label_findings(scope: Scope, kinds: set[Kind], far_m: float, of_pixels: list[Finding]) -> Iterator[Finding]:
    """Check the boxes, visits and sites. The views that `of_pixels` found unreadable are skipped."""
    yield from box_checks.degenerate_boxes(scope)
    yield from box_checks.boxes_out_of_frame(scope)
    yield from box_checks.doubled_boxes(scope)
    if "bad_outline" in kinds:
        yield from bad_outlines(scope)
    yield from distant_visits(scope, far_m)
    views = site_checks.PosedImages(Scope(scope.dataset, _readable(scope.images, of_pixels)))
    if "views_disagree" in kinds:
        yield from site_checks.disagreeing_views(views)
        yield from labelled_in_another_view(views)
    if "unlabelled_site" in kinds:
        yield from site_checks.unlabelled_sites(views)


def qa(
    dataset: DatasetRef,
    predictions: PredictionsRef | None = None,
    *,
    compare: DatasetRef | None = None,
    split: str | None = None,
    views: str | Collection[str] | None = None,
    kinds: str | Collection[str] | None = None,
    min_priority: float = 0.0,
    dismissed: bool = False,
    far_m: float = FAR_M,
    report: str | os.PathLike[str] | None = None,
    pictures: int = DEFAULT_PICTURES,
    classes: str | None = None,
    columns: str | None = None,
) -> QaReport:
    """Look for faults in a dataset, and rank them. The dataset is not changed.

    `predictions` adds likely label errors, and `compare` the differences from another person's labels, given as a
    dataset or anything that can be imported. `dismissed` lists those findings too. `report` is an HTML page to write,
    on which the first `pictures` findings are drawn.
    """
    if not 0 <= min_priority <= 1:
        raise InputError(f"--min-priority must be from 0 to 1, but is {min_priority}.")
    if pictures < 0:
        raise InputError(f"--pictures must be 0 or more, but is {pictures}.")
    if report is None and pictures != DEFAULT_PICTURES:
        raise InputError("--pictures says how many findings the report draws, so it needs --report.")
    if not far_m > 0:
        raise InputError(f"--far must be more than 0 metres, but is {far_m}.")
    if predictions is None and (classes is not None or columns is not None):
        raise InputError("--classes and --columns describe a file of predictions, so they need --predictions.")
    wanted = _kinds(kinds, predictions=predictions is not None, compare=compare is not None)
    page, opened = report_path(report), open_dataset(dataset)
    scope = Scope(opened, choose_images(opened.images, opened, split=split, views=views))

    # The user's files are read first, so that an error in one is reported before the slow checks start.
    agreement, found = (None, []) if compare is None else compare_labels(scope, load_truth(compare))
    if predictions is not None:
        from yaop.curation.qa.prediction_checks import suspect_labels

        found += suspect_labels(scope, predictions_on(opened, predictions, classes, columns)[0])
    fixed_box = fixed_box_score(opened, split, views) if "centre_bias" in wanted else None
    of_pixels = list(_pixel_findings(scope, wanted))
    found += [*centre_bias(fixed_box), *_label_findings(scope, wanted, far_m, of_pixels), *of_pixels]

    names = set(scope.images.column("name"))
    found = [each for each in found if each.kind in wanted and (not each.images or names.intersection(each.images))]
    found.sort(key=lambda each: (-each.priority, each.images, each.id))
    ranked = [replace(each, priority=round(float(each.priority), 4)) for each in with_verdicts(found, opened.decisions)]
    if opened.version is None:
        remember_run(opened, ranked, wanted, names)

    closed = Counter(each.kind for each in ranked if each.verdict == "dismissed")
    minor = Counter(each.kind for each in ranked if each.verdict != "dismissed" and each.priority < min_priority)
    ranked = [each for each in ranked if each.priority >= min_priority]
    undismissed = [each for each in ranked if each.verdict != "dismissed"]
    tally = Counter(each.kind for each in undismissed)
    counts = {kind: tally[kind] for kind in KINDS if kind in wanted}
    shown = ranked if dismissed else undismissed
    result = QaReport(shown, counts, closed.total(), len(scope.images), fixed_box, agreement, dict(closed), dict(minor))
    if page:
        from yaop.curation.qa.qa_page import report_page

        atomic.write_text(page, report_page(scope, result, pictures))
    return result
