"""The `label`, `outline` and `proposals` commands."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from yaop.cli import options
from yaop.cli.output import show
from yaop.errors import counted

app = Typer()
proposals = Typer(
    help="Propose a detector's boxes as labels, and accept or dismiss many boxes and outlines at once.",
    no_args_is_help=True,
)
app.add_typer(proposals, name="proposals")

MinScoreOption = Annotated[
    float | None,
    Option("--min-score", help="The lowest confidence to propose. The default is the detector's threshold."),
]
ImageOption = Annotated[list[str] | None, Option("--image", help="Use only this image. May be repeated.")]
SiteOption = Annotated[list[str] | None, Option("--site", help="Choose by a site's id or name. May be repeated.")]
OriginOption = Annotated[
    Literal["projected", "model"] | None,
    Option("--origin", help="Choose the boxes projected from site outlines, or a model's boxes."),
]
ScoreOption = Annotated[
    float | None, Option("--min-score", help="Choose a model's boxes with at least this confidence.")
]
ShapesOption = Annotated[
    Literal["boxes", "outlines", "ellipses"] | None,
    Option("--shapes", help="Choose only one kind of proposal. Ellipses are accepted only if you name them here."),
]


@app.command()
def label(
    folder: options.FolderArgument,
    predictions: Annotated[Path | None, Option(help="A detector's boxes, to add as proposals.")] = None,
    min_score: MinScoreOption = None,
    port: Annotated[
        int | None, Option(min=0, max=65535, help="The App's port. The default is 5151, if it is free.")
    ] = None,
    browser: Annotated[bool, Option(help="Open the App in the default browser.")] = True,
    qa: Annotated[bool, Option(help="Run the quality checks in the background, if they have never run.")] = True,
    as_json: options.JsonFlag = False,
) -> None:
    """Label a dataset in your browser, with the FiftyOne App. Press Ctrl-C to save your work and stop."""
    from yaop.curation.labelling import session

    done = session.label(folder, predictions=predictions, min_score=min_score, port=port, browser=browser, qa=qa)
    lines = ["Saved. See the changes with `yaop dataset diff`." if done.changed else "Nothing changed."]
    lines += [f"Unresolved conflict in {conflict.image}: {conflict.message}." for conflict in done.conflicts]
    show(done, as_json, *lines)


@app.command()
def outline(
    folder: options.FolderArgument,
    split: options.SplitOption = None,
    images: ImageOption = None,
    sam: Annotated[
        Path | None, Option(help="A folder with a copy of a SAM 2 model.", show_default="SAM 2.1 tiny, from the Hub")
    ] = None,
    device: options.DeviceOption = "auto",
    as_json: options.JsonFlag = False,
) -> None:
    """Propose an outline for each accepted box that has none. No box moves, and Ctrl-C keeps the work so far."""
    from yaop.curation.labelling import outline_proposals
    from yaop.dataset.site_labels import ELLIPSE

    done = outline_proposals.outline(folder, split=split, images=images, sam=sam, device=device)
    counts = {
        "Outlines drawn from their sites on the ground": done.from_sites,
        "New boxes proposed in other views of the same ground": done.boxes_proposed,
        "Boxes that had an outline already": done.already_outlined,
        "Boxes whose outline was dismissed before": done.dismissed,
        "Crowd boxes, which get no outline": done.crowds,
        "Boxes that could not be outlined": done.failed,
    }
    show(
        done,
        as_json,
        f"Proposed {counted(done.proposed, 'outline')}" + (f" ({done.outlined_by})." if done.outlined_by else "."),
        *(f"{text}: {count:,}." for text, count in counts.items() if count),
        "Check them with `yaop label`, or accept them with `yaop proposals accept DATASET --shapes outlines`."
        if done.from_sites or done.outlined_by not in (None, ELLIPSE)
        else "",
    )


@proposals.command()
def load(
    folder: options.FolderArgument,
    predictions: Annotated[Path, Argument(metavar="PREDICTIONS", help="A detector's boxes.")],
    min_score: MinScoreOption = None,
    classes: options.ClassesOption = None,
    columns: options.ColumnsOption = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Add a detector's boxes as proposals. They become ground truth only when you accept them."""
    from yaop.curation.labelling.proposals import load_proposals

    loaded = load_proposals(folder, predictions, min_score=min_score, classes=classes, columns=columns)
    show(
        loaded,
        as_json,
        f"Proposed {counted(loaded.proposed, 'box', 'boxes')}"
        + (f" and {counted(loaded.outlines, 'outline')}." if loaded.outlines else "."),
        f"Left out {loaded.already_boxed:,} on landslides that already have a box, "
        f"and {loaded.below_min_score:,} with a confidence below {loaded.min_score:g}.",
    )


def _add_decision_command(verb: Literal["accept", "dismiss"], summary: str) -> None:
    @proposals.command(verb, help=summary)
    def settle(
        folder: options.FolderArgument,
        images: ImageOption = None,
        sites: SiteOption = None,
        split: options.SplitOption = None,
        origin: OriginOption = None,
        min_score: ScoreOption = None,
        shapes: ShapesOption = None,
        as_json: options.JsonFlag = False,
    ) -> None:
        from yaop.curation.labelling.proposals import accept_proposals, dismiss_proposals

        decide = accept_proposals if verb == "accept" else dismiss_proposals
        done = decide(
            folder, images=images, sites=sites, split=split, origin=origin, min_score=min_score, shapes=shapes
        )
        if done.outlines + done.outlines_still_proposed:
            settled, left = (
                f"{counted(boxes, 'box', 'boxes')} and {counted(outlines, 'outline')}"
                for boxes, outlines in (
                    (done.labels, done.outlines),
                    (done.still_proposed, done.outlines_still_proposed),
                )
            )
        else:
            settled, left = counted(done.labels, "proposal"), f"{done.still_proposed:,}"
        show(
            done,
            as_json,
            f"{verb.title()}ed {settled}. Proposals left: {left}.",
            f"Marked {counted(done.images_reviewed, 'image')} as reviewed.",
        )


_add_decision_command("accept", "Accept proposed boxes and outlines: all of them, or those that the options choose.")
_add_decision_command(
    "dismiss", "Dismiss proposals, so that they are not proposed again: all, or those that the options choose."
)
