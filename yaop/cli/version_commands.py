"""The commands that inspect and version a dataset."""

from typing import Annotated, Literal

import typer
from typer import Argument, Option

from yaop.cli import options
from yaop.cli.output import aligned, named_counts, show
from yaop.errors import counted

app = typer.Typer()

_LINES_PER_KIND = 10
_SIGNS = {"added": "+", "removed": "-", "changed": "~"}


def _counts(counts: dict[str, int]) -> str:
    return named_counts({name: count for name, count in counts.items() if count})


def _version(version: str, tags: list[str]) -> str:
    return version[:12] + (f" ({', '.join(tags)})" if tags else "")


@app.command()
def info(dataset: options.DatasetArgument, as_json: options.JsonFlag = False) -> None:
    """Count a dataset's images, labels, outlines and sites."""
    from yaop.dataset import info

    found = info.info(dataset)
    funnel = found.funnel
    version = _version(found.version, found.tags) if found.version else "none yet"
    field = (
        f"{funnel.interpreted} interpreted -> {funnel.visited} visited -> {funnel.confirmed} confirmed; "
        f"{funnel.rejected} rejected, {funnel.inaccessible} inaccessible, {funnel.unverified} unverified"
    )
    outlines = f"{found.outlines:,} accepted" + (
        f" (drawn by {_counts(found.outlined_by)})" if found.outlined_by else ""
    )
    outlines += f", {found.proposed_outlines:,} proposed" if found.proposed_outlines else ""
    rows = {
        "version": version + (", with uncommitted changes" if found.uncommitted else ""),
        "images": f"{found.images:,}" + (", synthetic" if found.synthetic else ""),
        "not reviewed": f"{found.not_reviewed:,}, which are not used to train or score" if found.not_reviewed else "",
        "partly mapped": f"{found.partly_mapped:,}, whose unmapped ground is ignored" if found.partly_mapped else "",
        "views": _counts(found.views),
        "splits": _counts(found.splits | {"none": found.not_split}),
        "labels": f"{found.labels:,}" + (f": {_counts(found.labels_by_class)}" if found.labels else ""),
        "outlines": outlines if found.outlines or found.proposed_outlines else "",
        "proposals": f"{found.proposals:,}" if found.proposals else "",
        "sites": f"{found.sites:,}",
        "field": field if found.field_verified else "not field-verified",
        "truth rule": found.rule if found.field_verified else "",
        "rejected as": _counts(funnel.rejected_by_reason),
        "licences": _counts(found.licences),
    }
    show(found, as_json, aligned(row for row in rows.items() if row[1]))


@app.command()
def rule(
    dataset: options.DatasetArgument,
    rule: Annotated[
        Literal["unless-rejected", "verified-only"] | None, Argument(help="The new rule. Leave it out to see the rule.")
    ] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Show or change whether a site counts as ground truth before a field visit confirms it."""
    from yaop.dataset.truth_rule import truth_rule

    found = truth_rule(dataset, rule)
    use = "are ignored" if found.rule == "verified-only" else "count as ground truth"
    show(
        found,
        as_json,
        f"{found.rule}: {found.meaning}",
        f"Unverified labels, which {use}: {found.unverified_labels:,}.",
    )


@app.command()
def commit(
    folder: options.FolderArgument,
    message: Annotated[str, Option("--message", "-m", help="A description of this version.")],
    tag: Annotated[str | None, Option(help="A name for the version, so that DATASET@NAME opens it.")] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Save the dataset's current state as a version that never changes."""
    from yaop.dataset import versions

    done = versions.commit(folder, message, tag=tag)
    show(done, as_json, f"Version {_version(done.version, done.tags)}")


@app.command()
def tag(
    dataset: options.DatasetArgument,
    name: Annotated[str, Argument(help="The new tag.")],
    as_json: options.JsonFlag = False,
) -> None:
    """Give a name to a version, by default the latest."""
    from yaop.dataset.versions import tag_version

    done = tag_version(dataset, name)
    show(done, as_json, f"Version {_version(done.version, done.tags)}")


@app.command()
def log(dataset: options.DatasetArgument, as_json: options.JsonFlag = False) -> None:
    """List the versions, newest first."""
    from yaop.dataset.versions import history

    commits = history(dataset)
    lines = aligned((_version(one.version, one.tags), one.time, " ".join(one.message.split())) for one in commits)
    show({"versions": commits}, as_json, lines or "Nothing is committed yet.")


@app.command()
def diff(
    old: Annotated[str, Argument(help="FOLDER, for its uncommitted changes, or FOLDER@VERSION.")],
    new: Annotated[str | None, Argument(help="Another dataset or version. The default is the current state.")] = None,
    report: options.ReportOption = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Show what changed in images, labels, outlines, sites, visits and splits."""
    from yaop.dataset import differences
    from yaop.dataset.row_changes import by_kind

    found = differences.diff(old, new, report=report)
    lines = []
    for section, changes in found.sections().items():
        kinds = by_kind(changes)
        lines.append(f"{section}: " + ", ".join(f"{len(own):,} {kind}" for kind, own in kinds.items()))
        for kind, own in kinds.items():
            lines += [f"  {_SIGNS[kind]} {one.describe()}" for one in own[:_LINES_PER_KIND]]
            if len(own) > _LINES_PER_KIND:
                lines.append(f"  and {len(own) - _LINES_PER_KIND:,} more {kind}, which --json lists")
        if section == "labels" and found.outlines:
            lines.append("outlines: " + ", ".join(f"{count:,} {event}" for event, count in found.outlines.items()))
    show(found, as_json, "\n".join(lines) or "Nothing differs.")


@app.command()
def restore(
    dataset: options.DatasetArgument,
    version: Annotated[str | None, Argument(help="The version's tag or hash, if DATASET has no @VERSION.")] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Return a dataset to an earlier version. Uncommitted work and later field visits are never lost."""
    from yaop.dataset import versions

    done = versions.restore(dataset, version)
    kept = f"Kept {counted(done.visits_kept, 'later visit')} as uncommitted changes." if done.visits_kept else ""
    show(done, as_json, f"Restored version {done.version[:12]}.", kept)


@app.command()
def check(dataset: options.DatasetArgument, as_json: options.JsonFlag = False) -> None:
    """Check that no file or outline of a dataset is missing or damaged. If one is, the exit status is 1."""
    from yaop.dataset import checking

    done = checking.check(dataset)
    counts = _counts({name: getattr(done, name) for name in ("versions", "tables", "outlines", "files", "withheld")})
    verdict = "nothing is missing or damaged" if done.ok else f"found {counted(len(done.problems), 'problem')}"
    show(done, as_json, *done.problems, f"Checked {counts}: {verdict}.")
    raise typer.Exit(0 if done.ok else 1)
