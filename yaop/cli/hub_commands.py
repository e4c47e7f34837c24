"""The commands `dataset push` and `dataset pull`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from yaop.cli import options
from yaop.cli.output import aligned, show
from yaop.errors import counted

app = Typer()


@app.command()
def push(
    dataset: options.DatasetArgument,
    repo: options.RepoArgument,
    tag: Annotated[str | None, Option(help="The tag on the Hub. The default is the version's own tag.")] = None,
    public: options.PublicFlag = False,
    hold: Annotated[
        Literal["test", "none"] | None,
        Option(help="`test` keeps the test images' labels private. `none` publishes labels that were private before."),
    ] = None,
    pixels: Annotated[
        Literal["licensed", "all", "none"],
        Option(
            help="Which image files to publish. `licensed` leaves out Google Earth's, and any with no open licence."
        ),
    ] = "licensed",
    with_observers: Annotated[
        bool, Option("--with-observers", help="Also publish observers' names, their notes and field photos.")
    ] = False,
    licence: Annotated[
        str | None,
        Option("--licence", "--license", help="State the licence of images that have none, to publish them."),
    ] = None,
    credit: Annotated[str | None, Option(help="Who made the dataset, for its page on the Hub.")] = None,
    board: Annotated[str | None, Option(help="The name of this release's leaderboard.")] = None,
    board_views: Annotated[
        str | None, Option(help="The kinds of view that the leaderboard scores, if not all.")
    ] = None,
    board_shapes: Annotated[Literal["boxes", "outlines"], Option(help="What the leaderboard ranks by.")] = "boxes",
    submit_to: options.SubmitToOption = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would be published.")] = False,
    output: Annotated[Path | None, Option("--output", "-o", help="Also keep the release's files here.")] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Publish a version of a dataset on the Hugging Face Hub."""
    from yaop.dataset.releases import pushing

    done = pushing.push(
        dataset,
        repo,
        tag=tag,
        public=public,
        hold=hold,
        pixels=pixels,
        with_observers=with_observers,
        licence=licence,
        credit=credit,
        board=board,
        board_views=board_views,
        board_shapes=board_shapes,
        submit_to=submit_to,
        dry_run=dry_run,
        output=output,
    )
    sent = done.contents
    facts = [
        ("version", done.version),
        ("images", f"{sent.images:,}, {sent.with_pixels:,} of them with their image files"),
        ("image files left out", ", ".join(f"{count:,} {reason}" for reason, count in sent.pixels_withheld.items())),
        ("images with private labels", sent.held),
        ("images left out", sent.left_out),
        ("metadata removed", sent.cleaned),
        ("observers", f"published, with {counted(sent.photos, 'photo')}" if done.observers else "not published"),
        ("site attributes", ", ".join(sent.site_attributes)),
        ("free-text rejection reasons", "; ".join(sent.free_reasons)),
        *((name, f"{size / 1e3:,.0f} kB") for name, size in done.files.items() if dry_run),
    ]
    heading = f"{'Would publish' if dry_run else 'Published'} {done.release} ({'public' if public else 'private'})."
    show(done, as_json, heading, aligned(fact for fact in facts if fact[1]))


@app.command()
def pull(
    source: Annotated[str, Argument(help="OWNER/NAME or OWNER/NAME@TAG on the Hub, or a folder of a release's files.")],
    output: options.OutputFolder,
    as_json: options.JsonFlag = False,
) -> None:
    """Download a published dataset, and check that it is complete."""
    from yaop.dataset.releases import pulling

    done = pulling.pull(source, output)
    lines = [f"Restored {counted(done.images, 'image')} as {done.dataset}@{done.tag}, with the hash {done.hash[:12]}."]
    if done.held:
        lines.append(f"The labels of {counted(done.held, 'test image')} are private, in version {done.version[:12]}.")
    if done.without_pixels:
        lines.append(f"The publisher left out {counted(done.without_pixels, 'image file')}.")
    if done.plan:
        lines.append(f"To render them: yaop capture render {done.plan} --imagery IMAGERY --dem DEM -o {done.dataset}")
        lines.append("Or record that plan in Google Earth, with `yaop capture tour` and `yaop capture ingest`.")
    if done.board:
        lines.append(f"Its leaderboard is {done.board}" + (f", at {done.submit_to}" if done.submit_to else "."))
    show(done, as_json, *lines)
