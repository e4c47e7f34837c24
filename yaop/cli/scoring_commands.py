"""The commands `score`, `compare` and `fuse`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from yaop.cli import options
from yaop.cli.output import aligned, named_counts, show
from yaop.errors import counted

app = Typer()

TruthArgument = Annotated[
    str, Argument(help="The ground truth: a dataset, FOLDER@VERSION, hf://OWNER/NAME, or a label file or folder.")
]
MinScoreOption = Annotated[
    float | None, Option("--min-score", help="The confidence threshold. The default is the detector's own, or 0.5.")
]
ValTruthOption = Annotated[
    str | None, Option("--val-truth", help="The ground truth for --val, if it is not the dataset's val split.")
]


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(part.strip("\n") for part in parts if part.strip())


@app.command()
def score(
    truth: TruthArgument,
    predictions: options.PredictionsArgument,
    shapes: options.ShapesOption = "boxes",
    split: options.SplitOption = None,
    views: options.ViewsOption = None,
    min_score: MinScoreOption = None,
    val: options.ValOption = None,
    val_truth: ValTruthOption = None,
    report: options.ReportOption = None,
    breakdowns: Annotated[bool, Option("--breakdowns", help="Also print the scores by class, size and so on.")] = False,
    resamples: Annotated[int, Option("--resamples", help="Resamples for the 95% intervals, or 0 for none.")] = 1000,
    seed: options.SeedOption = 0,
    unverified: options.UnverifiedOption = None,
    images: options.ImagesOption = None,
    classes: options.ClassesOption = None,
    columns: options.ColumnsOption = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Score a detector's boxes or outlines against the ground truth, with 95% confidence intervals."""
    from yaop.evaluation import score_tables
    from yaop.evaluation.score import score

    scores = score(
        truth,
        predictions,
        shapes=shapes,
        split=split,
        views=views,
        min_score=min_score,
        val=val,
        val_truth=val_truth,
        report=report,
        resamples=resamples,
        seed=seed,
        unverified=unverified,
        images=images,
        classes=classes,
        columns=columns,
    )
    errors = {name.replace("_", " "): count for name, count in scores.errors.items()}
    mistakes = {"Errors": errors, "False alarms on rejected sites": scores.false_alarms_by_reason}
    resampled = f"The intervals come from resampling {scores.units:,} {scores.resampled}." if resamples else ""
    text = _paragraphs(
        f"{score_tables.title(scores)}\n{score_tables.outcome(scores)}",
        aligned(score_tables.headline_rows(scores)),
        aligned(score_tables.coco_rows(scores)),
        *(aligned(score_tables.breakdown_rows(*division)) for division in scores.breakdowns.items() if breakdowns),
        "\n".join(f"{title}: {named_counts(counts)}" for title, counts in mistakes.items() if counts),
        "\n".join([resampled, *score_tables.remarks(scores)]),
        f"Wrote {report}." if report else "",
    )
    show(scores, as_json, text)


@app.command()
def compare(
    truth: TruthArgument,
    first: options.PredictionsArgument,
    second: options.PredictionsArgument,
    shapes: options.ShapesOption = "boxes",
    split: options.SplitOption = None,
    views: options.ViewsOption = None,
    min_score: MinScoreOption = None,
    seed: options.SeedOption = 0,
    unverified: options.UnverifiedOption = None,
    images: options.ImagesOption = None,
    classes: options.ClassesOption = None,
    columns: options.ColumnsOption = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Test whether one detector is really better than another, on the same images."""
    from yaop.evaluation import score_tables
    from yaop.evaluation.comparing import compare

    result = compare(
        truth,
        first,
        second,
        shapes=shapes,
        split=split,
        views=views,
        min_score=min_score,
        seed=seed,
        unverified=unverified,
        images=images,
        classes=classes,
        columns=columns,
    )
    one, other, apart = result.first, result.second, result.without_overlap
    paired = f"Each score is tested separately, by a paired test over {one.units:,} {one.resampled}."
    text = _paragraphs(
        f"First:  {score_tables.title(one)}, confidence threshold {one.min_score:.4g}\n"
        f"Second: {score_tables.title(other)}, confidence threshold {other.min_score:.4g}",
        aligned(score_tables.comparison_rows(result)),
        f"On {counted(apart.first.images, 'image')} without overlap:\n{aligned(score_tables.comparison_rows(apart))}"
        if apart
        else "",
        "\n".join([paired, *score_tables.remarks(one, other)]),
    )
    show(result, as_json, text)


@app.command()
def fuse(
    predictions: Annotated[list[Path], Argument(help="Each detector's predictions on the same images.")],
    output: options.OutputFile,
    method: Annotated[
        Literal["wbf", "wbf-best", "wbf-plain", "nms", "soft-nms", "nmw"],
        Option("--method", help="wbf-best counts only each detector's best box of an object. wbf-plain counts all."),
    ] = "wbf",
    iou: Annotated[
        float | None, Option("--iou", help="Fuse boxes whose IoU is above this. The default is 0.5.")
    ] = None,
    min_score: Annotated[
        float | None, Option("--min-score", help="Apply this confidence threshold before fusion, and none after it.")
    ] = None,
    weights: Annotated[
        list[float] | None, Option("--weight", help="A detector's weight. Give one for each, in the same order.")
    ] = None,
    val: Annotated[
        list[Path] | None,
        Option("--val", help="Predictions on the val split, to choose the thresholds. Give one for each detector."),
    ] = None,
    truth: Annotated[
        str | None, Option("--truth", help="The dataset, needed for --val and for files without its image ids.")
    ] = None,
    val_truth: ValTruthOption = None,
    views: options.ViewsOption = None,
    classes: options.ClassesOption = None,
    columns: options.ColumnsOption = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Fuse several detectors' boxes into one set of predictions."""
    from yaop.evaluation.fuse_predictions import fuse

    fused = fuse(
        predictions,
        output,
        method=method,
        iou=iou,
        min_score=min_score,
        weights=weights,
        val=val,
        truth=truth,
        val_truth=val_truth,
        views=views,
        classes=classes,
        columns=columns,
    )
    text = (
        f"Fused {counted(fused.members_boxes, 'box', 'boxes')} into {len(fused.boxes):,} by {method} "
        f"at IoU {fused.iou:g}, and wrote {output}.\nTheir confidence threshold is {fused.min_score:.4g}."
    )
    figures = {name: value for name, value in vars(fused).items() if name != "ran_on"}
    show({**figures, "boxes": len(fused.boxes), "output": output}, as_json, text)
