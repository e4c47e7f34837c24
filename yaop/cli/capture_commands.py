"""The `capture` commands."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from yaop.cli import options
from yaop.cli.output import show
from yaop.errors import counted

app = Typer()


@app.command()
def plan(
    output: options.OutputFile,
    sites: Annotated[Path | None, Option(help="The sites: KML, KMZ, GeoJSON, GPKG, SHP, ZIP, CSV or XLSX.")] = None,
    area: Annotated[str | None, options.area_option()] = None,
    views: Annotated[
        str | None, Option(help="Kinds of view: ortho,optimal,multi. The default is all for sites, multi for an area.")
    ] = None,
    dem: options.DemOption = None,
    range_m: Annotated[
        str, Option("--range", help="The camera's distance from its target in metres, or `fit` to suit each site.")
    ] = "1200",
    size: Annotated[str, options.size_option()] = "1280x1280",
    fov_deg: Annotated[float, options.fov_option()] = 60,
    offset: Annotated[float, Option(help="How far off centre a site may be, as a fraction of the image.")] = 0.25,
    seed: options.SeedOption = 0,
    saved_views: Annotated[Path | None, Option(help="Views saved in Google Earth: KML, .geprint or a folder.")] = None,
    overlap: options.OverlapOption = None,
    footprints: Annotated[Path | None, Option(help="Also write the area that each view covers, as KML or KMZ.")] = None,
    crs: options.CrsOption = None,
    layer: options.LayerOption = None,
    where: options.WhereOption = None,
    encoding: options.EncodingOption = None,
    position: options.PositionOption = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Plan camera views of known sites, or a grid of views over an area."""
    from yaop.capture.planning import plan_views

    result = plan_views(
        output,
        sites=sites,
        area=area,
        views=views,
        dem=dem,
        range_m=range_m,
        size=size,
        fov_deg=fov_deg,
        offset=offset,
        seed=seed,
        saved_views=saved_views,
        overlap=overlap,
        footprints=footprints,
        crs=crs,
        layer=layer,
        where=where,
        encoding=encoding,
        position=position,
    )
    show(result, as_json, str(result))


@app.command()
def tour(
    plan: options.PlanArgument,
    output: options.OutputFolder,
    mode: Annotated[
        Literal["movie", "steps"], Option(help="`movie` is for Movie Maker. `steps` pauses at each view.")
    ] = "movie",
    part_size: Annotated[int, Option(help="The largest number of views in one tour file.")] = 1000,
    fps: Annotated[int, Option(help="The frame rate that you will set in Movie Maker.")] = 30,
    dem: options.DemOption = None,
    check: Annotated[
        bool, Option("--check", help="Write a short tour over markers, which tests Earth's settings.")
    ] = False,
    as_json: options.JsonFlag = False,
) -> None:
    """Write a plan as tours to record in Google Earth."""
    from yaop.capture.tours import write_tours

    result = write_tours(plan, output, mode=mode, part_size=part_size, fps=fps, dem=dem, check=check)
    show(result, as_json, str(result))


@app.command()
def ingest(
    plan: options.PlanArgument,
    frames: Annotated[Path, Argument(metavar="FRAMES", help="The folder of frames that Google Earth saved.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="The dataset to create or add to. A check tour needs none.")
    ] = None,
    dem: options.DemOption = None,
    tour: Annotated[Path | None, Option(help="The tours' folder, if it is not above FRAMES or beside PLAN.")] = None,
    replace: Annotated[bool, Option("--replace", help="Also replace frames whose camera or size changed.")] = False,
    as_json: options.JsonFlag = False,
) -> None:
    """Add the frames that Google Earth saved to a dataset, each with its camera position."""
    from yaop.capture.ingest import ingest

    result = ingest(plan, frames, output, dem=dem, tour=tour, replace=replace)
    show(result, as_json, str(result))


@app.command()
def render(
    plan: options.PlanArgument,
    imagery: Annotated[str, Option(help="A raster, folder, URL or {z}/{x}/{y} template, or `relief` to draw the DEM.")],
    output: options.OutputDataset,
    dem: options.DemOption = None,
    png: Annotated[bool, Option("--png", help="Write PNG files instead of JPEG files of quality 95.")] = False,
    shading: options.ShadingOption = None,
    min_coverage: Annotated[float, Option(help="Skip a view if less than this fraction of it has data.")] = 0.25,
    bands: options.BandsOption = None,
    stretch: options.StretchOption = None,
    licence: options.LicenceOption = None,
    credit: options.CreditOption = None,
    synthetic: Annotated[bool, Option("--synthetic", help="Record that the imagery is synthetic.")] = False,
    replace: Annotated[bool, Option("--replace", help="Also render views that the dataset already has.")] = False,
    as_json: options.JsonFlag = False,
) -> None:
    """Render a plan's views from an orthophoto and an elevation model. It needs no GPU or Google Earth."""
    from yaop.capture import rendering

    done = rendering.render(
        plan,
        output,
        imagery=imagery,
        dem=dem,
        png=png,
        shading=shading,
        min_coverage=min_coverage,
        bands=bands,
        stretch=stretch,
        licence=licence,
        credit=credit,
        synthetic=synthetic,
        replace=replace,
    )
    show(
        done,
        as_json,
        f"Rendered {done.rendered:,} of {counted(done.views, 'view')} into {done.dataset}.",
        f"Restored {counted(done.recaptured, 'missing image file')}." if done.recaptured else "",
        f"Kept {counted(done.existing, 'existing view')}. To render again, add --replace." if done.existing else "",
        f"Skipped {counted(done.skipped, 'view')}." if done.skipped else "",
    )
