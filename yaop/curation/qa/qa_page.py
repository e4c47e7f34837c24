"""Write the findings as one HTML page with pictures."""

from itertools import chain

import shapely
from markupsafe import Markup

from yaop.curation.label_boxes import by_image
from yaop.curation.qa.findings import KINDS, Finding, Kind
from yaop.curation.qa.qa_report import QaReport
from yaop.curation.qa.scope import Scope
from yaop.dataset.store import Dataset
from yaop.errors import counted
from yaop.kernels import in_threads
from yaop.pages.html import render_page
from yaop.pages.thumbnails import IGNORED, PREDICTED, TRUTH, WRONG, Mark, mark_of, thumbnail
from yaop.records.rows import Image, Label

_PICTURED_OF_A_KIND = 16
"""This many findings of each kind get pictures, whatever their rank."""
_LISTED = 5000
"""At most this many further findings are listed without pictures."""
_SIDE_PX = 512
"""The longer side of a picture, in pixels."""
_NEED_PIXELS: tuple[Kind, ...] = ("blank", "blurred", "unreadable")

_ADVICE: dict[Kind, str] = {
    "duplicate": "Keep the copies in one split, with the same labels.",
    "overlap": "This is harmless within a split. Across splits it inflates scores. To make new splits that share no "
    "ground, run `yaop dataset split DATASET --resplit`. Then train again, since old scores no longer compare.",
    "degenerate_box": "Each finding gives its likely cause. Dismiss the box if no landslide can be seen in it.",
    "out_of_frame": "If there are many, the labels may be for images of another size.",
    "doubled_box": "The second box counts as a false negative for a detector. Remove one.",
    "bad_outline": "If the outline is right, take the suggestion. If the box is right, draw the outline again.",
    "blank": "Capture it again, or leave it unreviewed.",
    "blurred": "The image was enlarged, or captured before the imagery had loaded.",
    "unreadable": "Restore it from a backup, or import its source again: `yaop dataset import SOURCE -o DATASET`.",
    "views_disagree": "One box is misplaced or missing, or belongs to another site.",
    "unlabelled_site": "A site with no box counts as background in training and scoring. Draw its box.",
    "distant_visit": "The wrong slope may have been judged, or the position mistyped.",
    "centre_bias": "Report the fixed box beside any detector, and add views that are not centred.",
    "missing_label": "The detector may be the one that is wrong. Look before you accept.",
    "wrong_label": "Faint landslides come up here too, and they are the valuable ones.",
    "loose_label": "Check which of the two boxes follows the labelling guide.",
    "disagreement": "Agree on each case together, and add the rule to your labelling guide.",
}


def _pictured(findings: list[Finding], count: int) -> list[Finding]:
    """Return the findings that get pictures: the most urgent overall, and the most urgent of each kind."""
    of_kinds = ([each for each in findings if each.kind == kind][:_PICTURED_OF_A_KIND] for kind in KINDS)
    return list(dict.fromkeys(chain(findings[:count], *of_kinds)))


def finding_picture(dataset: Dataset, finding: Finding, position: int, image: Image, labels: list[Label]) -> Markup:
    """Draw one image of a finding with its labels. `position` is the place of that image in `finding.images`."""
    marks = [
        mark_of(label, IGNORED)
        if label.origin == "unmapped"
        else mark_of(label, WRONG if label.id in finding.labels else TRUTH, dashed=label.crowd)
        for label in labels
    ]
    if finding.regions:
        marks.append(Mark(finding.regions[position], IGNORED, dashed=True))
    if finding.suggestion and finding.suggestion.image == image.name:
        outline = shapely.from_wkt(finding.suggestion.outline)
        marks.append(Mark(finding.suggestion.xyxy, PREDICTED, dashed=True, outline=outline))
    return thumbnail(image, dataset.pixels_path(image), marks, _SIDE_PX)


def _with_nothing_to_check(scope: Scope, report: QaReport, without_pixels: int) -> set[Kind]:
    """Return the kinds whose checks had no input, so that finding nothing says nothing about the dataset."""
    lacking: dict[Kind, object] = dict.fromkeys(_NEED_PIXELS, without_pixels == len(scope.images))
    lacking["unlabelled_site"] = scope.images.has("view.kind", [None]).all() or not len(scope.dataset.sites)
    lacking["bad_outline"] = not scope.boxes.has_outline.any()
    lacking["distant_visit"] = scope.dataset.visits.has("lon", [None]).all()
    lacking["centre_bias"] = report.fixed_box is None
    return {kind for kind, lacks in lacking.items() if lacks}


def report_page(scope: Scope, report: QaReport, pictured: int) -> str:
    """Return the report as an HTML page that needs no other file. The first `pictured` findings are drawn."""
    dataset, shown = scope.dataset, _pictured(report.findings, pictured)
    found = [
        kind
        for kind, count in report.counts.items()
        if count or kind in report.dismissed_counts or kind in report.below_priority
    ]
    without_pixels = sum(dataset.pixels_path(image) is None for image in scope.images)
    checked = report.counts.keys() - _with_nothing_to_check(scope, report, without_pixels)
    table = dataset.images.where(dataset.images.has("name", {name for each in shown for name in each.images[:2]}))
    wanted = dataset.labels.has("image_id", table.column("id")) & dataset.labels.has("state", ["accepted"])
    images, labels = {image.name: image for image in table}, by_image(dataset.labels.where(wanted))

    def pictures(finding: Finding) -> list[tuple[Image, Markup]]:
        pair = [images[name] for name in finding.images[:2]]
        return [
            (image, finding_picture(dataset, finding, at, image, labels[image.id])) for at, image in enumerate(pair)
        ]

    drawn = {finding.id: drawn for finding, drawn in zip(shown, in_threads(pictures, shown), strict=True)}
    ranked = list(enumerate(report.findings, 1))
    rest = [(rank, finding) for rank, finding in ranked if finding.id not in drawn]
    return render_page(
        "yaop.curation.qa",
        "qa.html",
        name=dataset.root.resolve().name,
        version=dataset.hash[:12],
        synthetic=bool(dataset.images.column("synthetic").any()),
        report=report,
        advice=_ADVICE,
        found=found,
        clean=[kind for kind in KINDS if kind in checked and kind not in found],
        unchecked=[kind for kind in KINDS if kind not in checked and kind not in found],
        all_images=len(dataset.images),
        without_pixels=without_pixels,
        counted=counted,
        cards=[(rank, finding, drawn[finding.id]) for rank, finding in ranked if finding.id in drawn],
        rest=rest[:_LISTED],
        unlisted=len(rest[_LISTED:]),
        colours={
            "label": TRUTH,
            "label in question": WRONG,
            "suggested box": PREDICTED,
            "shared ground (dashed) or unmapped ground (shaded)": IGNORED,
        },
    )
