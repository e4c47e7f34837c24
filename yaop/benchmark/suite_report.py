"""A suite's results as tables and files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from yaop import atomic
from yaop.benchmark.row_predictions import RowFacts
from yaop.benchmark.suite import FACT_COLUMNS, Suite
from yaop.benchmark.text_tables import TextTable, latex_text, markdown_text
from yaop.evaluation.comparing import Differences
from yaop.evaluation.score_results import OUTLINE_TITLES, Scores
from yaop.formats.sheets import write_csv

_UNKNOWN = "–"


@dataclass(frozen=True)
class SuiteRow:
    """One model's test scores."""

    model: str
    view: str | None
    scores: Scores
    facts: RowFacts

    @property
    def label(self) -> str:
        return f"{self.model}, {self.view}" if self.view else self.model


@dataclass(frozen=True)
class Paired:
    """The first row's figures minus the second's, with a paired test of each difference."""

    first: str
    second: str
    differences: Differences
    without_overlap: Differences | None = None
    """The same on the test images that overlap no training image, or None if that is all of them or none."""


def _cell(row: SuiteRow, scores: Scores, column: str) -> str:
    if column in FACT_COLUMNS:
        return _UNKNOWN if (value := getattr(row.facts, column)) is None else FACT_COLUMNS[column][1].format(value)
    low, high = scores.intervals[column]
    return f"{scores.headline[column]:.3f} ({low:.2f}–{high:.2f})"


def _scores_table(caption: str, scored: Sequence[tuple[SuiteRow, Scores]], columns: Sequence[str]) -> TextTable:
    header = [
        "Model",
        *(FACT_COLUMNS[column][0] if column in FACT_COLUMNS else OUTLINE_TITLES[column] for column in columns),
    ]
    counts = " or ".join(map(str, sorted({scores.images for _, scores in scored})))
    return TextTable(
        f"{caption} ({counts} {'synthetic ' * scored[0][1].synthetic}images, 95% intervals)",
        [header, *([row.label, *(_cell(row, scores, column) for column in columns)] for row, scores in scored)],
    )


def _p_text(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def _paired_table(where: str, paired: Sequence[tuple[Paired, Differences]], columns: Sequence[str]) -> TextTable:
    rows = [["Difference", *(OUTLINE_TITLES[column] for column in columns)]]
    for pair, tested in paired:
        cells = [f"{tested[column].difference:+.3f} ({_p_text(tested[column].p_value)})" for column in columns]
        rows.append([f"{pair.first} minus {pair.second}", *cells])
    return TextTable(f"Paired differences {where}, with p-values not corrected for multiple comparisons", rows)


def _methods_table(rows: Sequence[SuiteRow]) -> TextTable:
    lines = [["Model", "Threshold", "Validation COCO AP50, AP", "Made by"]]
    for row in rows:
        info, validation = row.facts.model, _UNKNOWN
        made = f"fusion at IoU {row.facts.fusion_iou:g}" if row.facts.fusion_iou else "given"
        if info:
            recipe, effort = info.job.recipe, info.effort
            schedule = f"{recipe.training.image_px} px, {effort.epochs:g} epochs, " if effort.epochs else ""
            made = f"{recipe.name}, {recipe.preset} preset, {schedule}{effort.minutes:.1f} min, seed {info.job.seed}; "
            made += effort.hardware + f"; {row.facts.flips} flips" * (row.facts.flips > 1)
        if figures := row.facts.validation:
            validation = f"{figures['coco_ap50']:.3f}, {figures['coco_ap']:.3f}"
        lines.append([row.label, f"{row.scores.min_score:.3f}", validation, made])
    return TextTable("How each row was made", lines)


def tables_of(suite: Suite, rows: Sequence[SuiteRow], paired: Sequence[Paired]) -> list[TextTable]:
    """Return the tables of scores, of paired tests and of how each row was made.

    The first two are repeated without the images that overlap training images, if there are any.
    """
    figures = [column for column in suite.columns if column not in FACT_COLUMNS]
    tables = [_scores_table("Test split", [(row, row.scores) for row in rows], suite.columns)]
    if apart := [(row, row.scores.without_overlap) for row in rows if row.scores.without_overlap]:
        tables.append(_scores_table("Test split without the images that overlap training", apart, figures))
    if paired:
        tables.append(_paired_table("on the test split", [(pair, pair.differences) for pair in paired], figures))
    if unseen := [(pair, pair.without_overlap) for pair in paired if pair.without_overlap]:
        tables.append(_paired_table("without the images that overlap training", unseen, figures))
    return [*tables, _methods_table(rows)]


def _write_numbers(path: Path, rows: Sequence[SuiteRow]) -> None:
    keys = list(rows[0].scores.headline)
    header = ["model", "view", "subset", "images", "min_score", *FACT_COLUMNS]
    header += [f"{key}{end}" for key in keys for end in ("", "_low", "_high")] + ["truth_rule"]
    lines = []
    for row in rows:
        facts = [None if (value := getattr(row.facts, key)) is None else round(value, 2) for key in FACT_COLUMNS]
        for subset, scores in ("test", row.scores), ("without_overlap", row.scores.without_overlap):
            if scores:
                numbers = [round(value, 5) for key in keys for value in (scores.headline[key], *scores.intervals[key])]
                scope = [row.model, row.view, subset, scores.images, round(scores.min_score, 6)]
                lines.append([*scope, *facts, *numbers, scores.rule])
    write_csv(path, header, lines)


def write_suite_report(
    stem: Path,
    title: str,
    notes: Sequence[str],
    rows: Sequence[SuiteRow],
    tables: Sequence[TextTable],
    figures: list[Path],
) -> list[Path]:
    """Write the tables as Markdown and LaTeX, and every figure of every row as CSV."""
    markdown, latex, numbers = paths = [stem.with_name(stem.name + suffix) for suffix in (".md", ".tex", ".csv")]
    sections = [f"# {markdown_text(title)}", markdown_text(" ".join(notes)), *(table.markdown() for table in tables)]
    atomic.write_text(markdown, "\n\n".join(sections + [f"![{path.stem}]({path.name})" for path in figures]) + "\n")
    comments = "\n".join(f"% {latex_text(line)}" for line in (title, *notes))
    atomic.write_text(latex, "\n\n".join([comments, *(table.latex() for table in tables)]) + "\n")
    _write_numbers(numbers, rows)
    return paths
