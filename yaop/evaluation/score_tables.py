"""Format scores as rows of text for the terminal and the report. The first row is always the header."""

from collections.abc import Sequence

from yaop.dataset.truth_selection import RULE_SENTENCES
from yaop.errors import counted
from yaop.evaluation.score_results import OUTLINE_TITLES, Comparison, Scores, Slice

Rows = list[list[str]]


def _figure(value: float | None) -> str:
    # COCO gives -1 where there is no label to score.
    return "-" if value is None or value < 0 else f"{value:.3f}"


def title(scores: Scores) -> str:
    """Return a heading that names the detector and the images."""
    splits = f", {' and '.join(scores.splits)}" if scores.splits else ""
    outlines = ", by outlines" if scores.shapes == "outlines" else ""
    return f"{scores.model or 'Predictions'} on {scores.truth}{splits}{' (synthetic)' * scores.synthetic}{outlines}"


def outcome(scores: Scores) -> str:
    """Return the counts of true positives, false positives and misses in words."""
    free = scores.landslide_free
    on_free = (
        f"\nThere is a false alarm on {free.with_false_alarm:,} of {counted(free.images, 'image')} with no landslide "
        f"({free.share or 0:.1%})."
    )
    return (
        f"At confidence {scores.min_score:.4g} and IoU 0.5: "
        f"{scores.tp:,} found, {scores.fp:,} false, {scores.fn:,} missed.{on_free if free.images else ''}"
    )


def remarks(*scored: Scores) -> list[str]:
    """Return the truth rule and the caveats of these scores, each sentence once."""
    rules = (f"Truth rule: {scores.rule}. {RULE_SENTENCES[scores.rule]}" for scores in scored if scores.rule)
    return list(dict.fromkeys([*rules, *(caveat for scores in scored for caveat in scores.caveats)]))


def _columns(scores: Scores, heading: str) -> Rows:
    figures = [heading, *map(_figure, scores.headline.values())]
    if not scores.intervals:
        return [figures]
    return [figures, ["95% interval", *(" to ".join(map(_figure, ends)) for ends in scores.intervals.values())]]


def headline_rows(scores: Scores) -> Rows:
    """Return the headline figures and intervals, beside those for the images that overlap no training image."""
    columns = [
        ["", *(OUTLINE_TITLES[name] for name in scores.headline)],
        *_columns(scores, f"{scores.images:,} images"),
    ]
    if rest := scores.without_overlap:
        columns += _columns(rest, f"{rest.images:,} without overlap")
    return [list(row) for row in zip(*columns, strict=True)]


def coco_rows(scores: Scores) -> Rows:
    """Return COCO's twelve figures."""
    header = [name[:2].upper() + name[2:].replace("_", " ") for name in scores.coco]
    return [header, [*map(_figure, scores.coco.values())]]


def breakdown_rows(division: str, slices: Sequence[Slice]) -> Rows:
    """Return the table of one breakdown, such as that by size."""
    header = ["Labels", "Ignored", "Found", "False", "Missed", "Precision", "Recall", "F1", "AP@0.5"]
    rows = [[division.capitalize(), *header]]
    for part in slices:
        counts = (part.labels, part.ignored_regions, part.tp, part.fp, part.fn)
        figures = map(_figure, (part.precision, part.recall, part.f1, part.ap50))
        rows.append([part.name, *("-" if count is None else f"{count:,}" for count in counts), *figures])
    return rows


def comparison_rows(comparison: Comparison) -> Rows:
    """Return two detectors' figures, with the paired test of each difference."""
    first, second = comparison.first.headline, comparison.second.headline
    return [["", "First", "Second", "Difference", "95% interval", "p", ""]] + [
        [
            OUTLINE_TITLES[name],
            _figure(first[name]),
            _figure(second[name]),
            f"{test.difference:+.3f}",
            " to ".join(f"{end:+.3f}" for end in test.interval),
            f"{test.p_value:.4f}",
            "significant" if test.significant else "",
        ]
        for name, test in comparison.differences.items()
    ]
