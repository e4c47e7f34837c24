"""The `benchmark` command."""

from typing import Annotated

from typer import Argument, Option, Typer

from yaop.cli import options
from yaop.cli.output import aligned, show

app = Typer()


@app.command()
def benchmark(
    suite: Annotated[
        str, Argument(help="What to compare: omv-hdl, wbf-sweep, cdcs-yolo, cdcs-ablation or a TOML file.")
    ],
    dataset: options.DatasetArgument,
    output: options.OutputFolder,
    models: Annotated[
        list[str] | None,
        Option("--model", metavar="NAME=MODEL", help="Use this model or predictions file for the table row NAME."),
    ] = None,
    minutes: options.MinutesOption = None,
    epochs: options.EpochsOption = None,
    preset: options.PresetOption = None,
    settings: options.SetOption = None,
    views: options.ViewsOption = None,
    unverified: options.UnverifiedOption = None,
    shapes: options.ShapesOption = "boxes",
    seed: options.SeedOption = 0,
    device: options.DeviceOption = "auto",
    as_json: options.JsonFlag = False,
) -> None:
    """Train and compare a set of detectors, and write tables, figures and leaderboard submissions."""
    from yaop.benchmark.run_suite import run_benchmark
    from yaop.benchmark.suite import parse_models
    from yaop.detectors.recipe_files import parse_settings

    result = run_benchmark(
        suite,
        dataset,
        output,
        models=parse_models(models or []),
        minutes=minutes,
        epochs=epochs,
        preset=preset,
        settings=parse_settings(settings or []),
        views=views,
        unverified=unverified,
        shapes=shapes,
        seed=seed,
        device=device,
    )
    tables = [f"{table.caption}\n{aligned(table.rows)}" for table in result.tables]
    show(result, as_json, "\n\n".join([result.title, *tables, "\n".join(result.notes), f"Wrote {result.files[0]}."]))
