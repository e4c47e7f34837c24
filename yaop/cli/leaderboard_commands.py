"""The `leaderboard` commands."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from yaop.cli import options
from yaop.cli.output import aligned, show
from yaop.errors import counted

app = typer.Typer()

BoardsArgument = Annotated[Path, Argument(metavar="FOLDER", help="A leaderboard's folder, or a folder of several.")]
TruthOption = Annotated[
    list[str] | None, Option("--truth", help="A dataset or Hub release that has the private labels. May be repeated.")
]


@app.command()
def new(
    dataset: Annotated[str, Argument(help="A committed dataset, FOLDER@VERSION, or hf://OWNER/NAME@TAG.")],
    output: options.OutputFolder,
    split: Annotated[str, Option(help="The split that is scored.")] = "test",
    views: options.ViewsOption = None,
    shapes: options.ShapesOption = "boxes",
    labels: Annotated[
        Literal["held", "published"], Option(help="`held` keeps the labels private. `published` copies them in.")
    ] = "held",
    title: Annotated[str | None, Option(help="The leaderboard's title. The default is the folder's name.")] = None,
    description: Annotated[str | None, Option(help="A paragraph for the leaderboard's web page.")] = None,
    release: Annotated[str | None, Option(help="The Hub release that has the images.")] = None,
    obtain: Annotated[str | None, Option(help="How to get the data, if it is not on the Hub.")] = None,
    submit_to: options.SubmitToOption = None,
    reference: Annotated[str, Option(help="The model that the others are compared with.")] = "HDL-WBF",
    as_json: options.JsonFlag = False,
) -> None:
    """Create a leaderboard for one split of one version of a dataset."""
    from yaop.dataset.truth_selection import RULE_SENTENCES
    from yaop.leaderboard.boards import new_board

    board = new_board(
        dataset,
        output,
        split=split,
        views=views,
        shapes=shapes,
        labels=labels,
        title=title,
        description=description,
        release=release,
        obtain=obtain,
        submit_to=submit_to,
        reference=reference,
    )
    show(
        board,
        as_json,
        f"{board.folder} scores {counted(board.images, f'{board.split} image')} of version {board.version[:12]}.",
        "It ranks models by their outlines." * (board.shapes == "outlines"),
        f"It ignores {counted(board.without_outline, 'label')} with no accepted outline." * bool(board.without_outline),
        "Its labels stay private, so `yaop leaderboard verify` needs --truth. To share them, use --labels published."
        if board.held
        else "It contains a copy of the labels.",
        RULE_SENTENCES[board.rule] if board.rule else "",
    )


@app.command()
def submit(
    board: Annotated[str, Argument(help="A leaderboard's folder, or the dataset or Hub release that it uses.")],
    predictions: Annotated[Path, Argument(help="The detector's predictions, including those with low confidence.")],
    name: Annotated[str, Option(help="The model's name on the leaderboard.")],
    link: Annotated[str | None, Option(help="The web address of its code, weights or paper.")] = None,
    licence: options.ModelLicenceOption = None,
    parameters: Annotated[int | None, Option(help="How many parameters it has.")] = None,
    extra_data: Annotated[str | None, Option(help="Any other data that it was trained or pretrained on.")] = None,
    hardware: Annotated[str | None, Option(help="The computer on which its speed was measured.")] = None,
    images_per_second: Annotated[float | None, Option(help="Its speed, including reading the images.")] = None,
    min_score: Annotated[float | None, Option(help="Its confidence threshold, chosen without the test images.")] = None,
    val: options.ValOption = None,
    dataset: Annotated[
        str | None, Option(help="Your copy of the dataset, to check its version and compute your score.")
    ] = None,
    split: Annotated[str | None, Option(help="If BOARD is a dataset: the scored split, if it is not test.")] = None,
    views: options.ViewsOption = None,
    shapes: Annotated[
        Literal["boxes", "outlines"] | None, Option(help="If BOARD is a dataset: what the leaderboard ranks by.")
    ] = None,
    classes: options.ClassesOption = None,
    columns: options.ColumnsOption = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The folder to write. The default is inside the leaderboard.")
    ] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Check a detector's predictions, and write them as a submission to send in a pull request."""
    from yaop.leaderboard import submitting

    done = submitting.submit(
        board,
        predictions,
        name=name,
        link=link,
        licence=licence,
        parameters=parameters,
        extra_data=extra_data,
        hardware=hardware,
        images_per_second=images_per_second,
        min_score=min_score,
        val=val,
        dataset=dataset,
        split=split,
        views=views,
        shapes=shapes,
        classes=classes,
        columns=columns,
        output=output,
    )
    scores = done.scores
    noun = "outline" if done.shapes == "outlines" else "box"
    lines = [
        f"Wrote {done.folder}: {counted(done.boxes, noun, done.shapes)} for version {done.version[:12]}.",
        f"The confidence threshold is {done.min_score:.4g}.",
        f"Mean AP {scores.ap['mean']:.3f}, F1 {scores.f1:.3f}{', on synthetic images' * done.synthetic}."
        if scores
        else "The leaderboard's keeper holds the labels, and will score it.",
        "To submit it, open a pull request that adds this folder to the leaderboard's submissions"
        + (f": {done.submit_to}" if done.submit_to else "."),
    ]
    show(done, as_json, *lines)


@app.command()
def verify(
    folder: BoardsArgument,
    truth: TruthOption = None,
    base: Annotated[Path | None, Option(help="Fail if a file differs from this earlier copy of the folder.")] = None,
    strict: Annotated[bool, Option("--strict", help="Fail if a leaderboard's labels are not available.")] = False,
    record: Annotated[bool, Option("--record", help="Write the scores of submissions that have none.")] = False,
    as_json: options.JsonFlag = False,
) -> None:
    """Recompute every score, and check it against pycocotools."""
    from yaop.leaderboard import verifying

    done = verifying.verify_boards(folder, truth=truth or (), base=base, strict=strict, record=record)
    rows = [
        (
            one.board,
            ascii(one.folder.name) if not one.folder.name.isprintable() else one.folder.name,
            one.status,
            f"mean AP {one.scores.ap['mean']:.3f}, F1 {one.scores.f1:.3f}" if one.scores else one.reason,
        )
        for one in done.submissions
    ]
    remarks = [
        f"remark: on {one.board}, {one.model} has nearly the same boxes as {' and '.join(one.same_boxes_as)}."
        for one in done.submissions
        if one.same_boxes_as
    ]
    show(done, as_json, aligned(rows) or "No submissions.", *remarks, *(f"problem: {line}" for line in done.problems))
    raise typer.Exit(0 if done.ok else 1)


@app.command()
def build(
    folder: BoardsArgument,
    output: Annotated[Path, Option("--output", "-o", help="A new folder, or that of an earlier site to replace.")],
    truth: TruthOption = None,
    title: Annotated[str, Option(help="The website's heading.")] = "Landslide detection leaderboard",
    submit_to: options.SubmitToOption = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Verify the leaderboards, and write their website."""
    from yaop.leaderboard.site.build_site import build_site

    done = build_site(folder, output, truth=truth or (), title=title, submit_to=submit_to)
    show(
        done,
        as_json,
        f"Wrote {done.index}. Submissions: {done.verified} verified, {done.not_reverified} not re-verified.",
    )
