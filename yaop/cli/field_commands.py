"""The commands `field export` and `field import`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from yaop.cli import options
from yaop.cli.output import show
from yaop.errors import counted

app = Typer()


@app.command()
def export(
    dataset: options.DatasetArgument,
    output: options.OutputFolder,
    status: Annotated[
        str, Option(help="Visit the sites with these statuses, as in unverified,inaccessible.")
    ] = "unverified",
    start: Annotated[tuple[float, float] | None, Option(metavar="LON LAT", help="Where the trip starts.")] = None,
    sites: Annotated[
        list[str] | None,
        Option("--site", help="Choose by a site's id or name. May be repeated."),
    ] = None,
    kept: Annotated[bool, Option("--kept", help="Visit only the findings that were kept in review.")] = False,
    as_json: options.JsonFlag = False,
) -> None:
    """Write the files for a field trip: the route, a sheet for each site, and a form to fill in."""
    from yaop.curation.field.field_kit import export_field_kit

    kit = export_field_kit(dataset, output, status=status, start=start, sites=sites or None, kept=kept)
    route = f"The route visits {counted(kit.sites, 'site')}, and is {kit.route_km} km long in straight lines. Wrote:"
    show(kit, as_json, route, *map(str, kit.files))


@app.command("import")
def import_(
    dataset: options.FolderArgument,
    form: Annotated[Path, Argument(help="The completed form, as XLSX or CSV.")],
    photos: Annotated[Path | None, Option(help="The photo folder, if the photos are not beside the form.")] = None,
    date_order: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, Option(help="The order of day, month and year in a date like 03/04/2026.")
    ] = None,
    crs: Annotated[Literal["wgs84", "gcj02"], Option(help="The coordinate system of the form's positions.")] = "wgs84",
    encoding: options.EncodingOption = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Record the field visits on a completed form, with their photos."""
    from yaop.curation.field.visit_import import import_visits
    from yaop.curation.rule_notes import rule_note

    done = import_visits(dataset, form, photos=photos, date_order=date_order, crs=crs, encoding=encoding)
    lines = [
        f"Added {counted(done.visits_added, 'visit')}. Already in the dataset: {done.already_known:,}. "
        f"Sites left empty on the form: {done.not_visited:,}.",
        f"The status of {counted(done.sites_changed, 'site')} and {counted(done.labels_changed, 'label')} changed.",
        rule_note(done.truth_rule),
    ]
    if done.loose_photos:
        lines.append("These photos were not stored. To keep one, write its name in the form's Photos column:")
        lines += [
            f"  {one.photo}" + (f" is {one.distance_m} m from {one.nearest_site}" if one.nearest_site else "")
            for one in done.loose_photos
        ]
    show(done, as_json, *lines)
