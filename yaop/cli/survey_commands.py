"""The `survey` command."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option, Typer

from yaop.cli import options
from yaop.cli.output import aligned, show
from yaop.errors import CheckError, counted

app = Typer()


@app.command()
def survey(
    model: options.ModelArgument,
    imagery: Annotated[str, Option(help="A raster, folder, URL, tile template, dataset of frames, or `relief`.")],
    output: options.OutputFolder,
    dem: options.DemOption = None,
    area: Annotated[str | None, options.area_option(show_default="all the imagery")] = None,
    views: Annotated[
        str | None, Option(help="ortho, multi or both. The default is multi, or ortho for relief or with no DEM.")
    ] = None,
    range_m: Annotated[
        float | None,
        Option("--range", help="The camera's distance from its target, in metres.", show_default="as in training"),
    ] = None,
    size: Annotated[str | None, options.size_option(show_default="the model's input size")] = None,
    fov_deg: Annotated[float | None, options.fov_option(show_default="as in training")] = None,
    overlap: options.OverlapOption = None,
    min_score: Annotated[
        float | None,
        Option(help="The lowest confidence to report.", show_default="the model's, or 0.6 of it for boxes"),
    ] = None,
    fusion: Annotated[
        Literal["ground", "paper"], Option(help="`paper` merges views by plain WBF, for comparison.")
    ] = "ground",
    material: Annotated[
        Literal["soil", "rock"] | None, Option(help="The slopes' material, for monitoring plans.")
    ] = None,
    inventory: Annotated[Path | None, Option(help="Known landslides to score the survey against.")] = None,
    mapped: Annotated[str | None, options.mapped_option(show_default="everywhere")] = None,
    crs: options.CrsOption = None,
    layer: options.LayerOption = None,
    where: options.WhereOption = None,
    encoding: options.EncodingOption = None,
    position: options.PositionOption = None,
    into: Annotated[Path | None, Option(help="Add the findings to this dataset as unverified sites.")] = None,
    bands: options.BandsOption = None,
    stretch: options.StretchOption = None,
    shading: options.ShadingOption = None,
    cluster: Annotated[str | None, Option(help="A Dask scheduler's address, or its scheduler file (.json).")] = None,
    device: options.DeviceOption = "auto",
    restart: Annotated[bool, Option("--restart", help="Discard the folder's survey, and start again.")] = False,
    as_json: options.JsonFlag = False,
) -> None:
    """Map a region's suspected landslides, as a screening aid. Run the same command again to resume after a stop."""
    from yaop.survey.run_survey import run_survey

    done = run_survey(
        model,
        output,
        imagery=imagery,
        dem=dem,
        area=area,
        views=views,
        range_m=range_m,
        size=size,
        fov_deg=fov_deg,
        overlap=overlap,
        min_score=min_score,
        fusion=fusion,
        material=material,
        inventory=inventory,
        mapped=mapped,
        crs=crs,
        layer=layer,
        where=where,
        encoding=encoding,
        position=position,
        into=into,
        bands=bands,
        stretch=stretch,
        shading=shading,
        cluster=cluster,
        device=device,
        restart=restart,
    )
    lines = [done.headline]
    if done.skipped_views:
        lines.append(f"Skipped {counted(done.skipped_views, 'view')} without usable imagery.")
    if done.assessment:
        lines += [f"\n{aligned(done.assessment.rows)}\n"]
        if (best := done.assessment.best_min_score) is not None:
            lines.append(f"The best F1 here is at --min-score {best:g}. Use that value to survey other areas.")
        if by_area := done.assessment.by_area:
            lines.append(f"\n{aligned(by_area.rows)}\n")
            if by_area.best_min_score is not None:
                lines.append(f"If area matters more than the count, use --min-score {by_area.best_min_score:g}.")
    if done.new_sites is not None:
        lines.append(f"Added {counted(done.new_sites, 'unverified site')} to {into}.")
    show(done.summary, as_json, *lines, f"Map: {done.folder / 'map.html'}", done.notice)
    if done.holes:
        raise CheckError(
            f"{len(done.holes):,} of {counted(done.blocks, 'block')} failed, so the map has holes. "
            f"Run the same command again to fill them.\n{done.holes[0].block}: {done.holes[0].reason}"
        )
