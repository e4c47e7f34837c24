"""The commands that train, run and publish detectors."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from yaop.cli import options
from yaop.cli.output import aligned, show
from yaop.errors import counted

if TYPE_CHECKING:
    from yaop.records.predicted_images import Seen

app = Typer()

_SEEN_WORDS: "dict[Seen, str]" = {
    "trained": "was trained on {:,}",
    "validated": "was validated on {:,}",
    "overlap": "has seen some of the same ground as {:,}",
}

TrainedArgument = Annotated[str, Argument(metavar="MODEL", help="A folder from `yaop train`, or hf://OWNER/NAME.")]


@app.command()
def train(
    recipe: Annotated[
        str, Argument(help="What to train, such as scarp, yolov5, detr, hdl-wbf, cdcs-yolo, fixed-box or a TOML file.")
    ],
    dataset: Annotated[
        list[str],
        Argument(
            metavar="DATASET...",
            help="A dataset's folder, or FOLDER@VERSION. Further datasets add training images to the first.",
        ),
    ],
    output: options.OutputFolder,
    minutes: options.MinutesOption = None,
    epochs: options.EpochsOption = None,
    preset: options.PresetOption = None,
    settings: options.SetOption = None,
    start: Annotated[str | None, Option("--from", help="Fine-tune this model: a folder or hf://OWNER/NAME.")] = None,
    views: options.ViewsOption = None,
    unverified: options.UnverifiedOption = None,
    seed: options.SeedOption = 0,
    device: options.DeviceOption = "auto",
    as_json: options.JsonFlag = False,
) -> None:
    """Train a detector. Run the same command again to resume after a stop."""
    import yaop
    from yaop.detectors.recipe_files import parse_settings
    from yaop.detectors.training.processes import process_place

    trained = yaop.train(
        recipe,
        dataset,
        output,
        minutes=minutes,
        epochs=epochs,
        preset=preset,
        settings=parse_settings(settings or []),
        start=start,
        views=views,
        unverified=unverified,
        seed=seed,
        device=device,
    )
    info, effort = trained.model, trained.model.effort
    rows = [
        ("Model", f"{info.name} in {trained.folder}"),
        ("Trained on", counted(info.training_images, "synthetic image" if info.synthetic else "image")),
        (
            "Training",
            f"{effort.epochs:g} epochs in " * bool(effort.epochs) + f"{effort.minutes:g} min; {effort.hardware}",
        ),
        *([("Fusion IoU", f"{info.fusion_iou:g}")] if info.fusion_iou else []),
        ("Validation", ", ".join(f"{key} {value:.3f}" for key, value in info.validation.items()) or "none"),
    ]
    if process_place()[0] == 0:
        show(trained, as_json, aligned(rows))


@app.command()
def predict(
    model: options.ModelArgument,
    source: Annotated[str, Argument(metavar="DATASET|FOLDER", help="A dataset, a folder, an image or a raster.")],
    output: options.OutputFile,
    split: options.SplitOption = None,
    views: options.ViewsOption = None,
    tile_px: Annotated[
        int | None, Option("--tile", min=0, help="Cut larger images into tiles of this many pixels. 0 turns it off.")
    ] = None,
    flips: Annotated[
        int, Option(help="Run on 2, 4 or 8 flipped and rotated copies of each image, and fuse the boxes.")
    ] = 1,
    bands: options.BandsOption = None,
    stretch: options.StretchOption = None,
    device: options.DeviceOption = "auto",
    as_json: options.JsonFlag = False,
) -> None:
    """Run a detector, and write its boxes and outlines as .json (COCO results), .parquet or, for a raster, .gpkg."""
    import yaop
    from yaop.records.predicted_images import ids_seen

    found = yaop.predict(
        model,
        source,
        output,
        split=split,
        views=views,
        device=device,
        tile_px=tile_px,
        flips=flips,
        bands=bands,
        stretch=stretch,
    )
    seen = {way: len(ids_seen(found.ran_on, way)) for way in _SEEN_WORDS}
    result = {"output": output, **vars(found), "boxes": len(found.boxes), "seen": seen}
    del result["ran_on"]
    text = f"Wrote {counted(len(found.boxes), 'box', 'boxes')} on {counted(found.images, 'image')} to {output}."
    if outlines := int(found.boxes.has_outline.sum()):
        text += f" Of these, {outlines:,} have an outline."
    if found.min_score is not None:
        confident = int((found.boxes.score >= found.min_score).sum())
        text += f"\nBoxes that reach the model's confidence threshold of {found.min_score:.3f}: {confident:,}."
    if parts := [_SEEN_WORDS[way].format(count) for way, count in seen.items() if count]:
        text += f"\nOf these images, the model {'; '.join(parts)}."
    show(result, as_json, text)


@app.command()
def push_model(
    model: Annotated[Path, Argument(help="A folder from `yaop train`.")],
    repo: options.RepoArgument,
    public: options.PublicFlag = False,
    licence: options.ModelLicenceOption = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Publish a model on the Hugging Face Hub, with a model card."""
    from yaop.detectors import publishing

    pushed = publishing.push_model(model, repo, public=public, licence=licence)
    show(pushed, as_json, f"Pushed to {pushed.url} ({'private' if pushed.private else 'public'}) as {pushed.name}")


@app.command("compile")
def compile_(model: TrainedArgument, dataset: options.DatasetArgument, as_json: options.JsonFlag = False) -> None:
    """Make a model faster on this CPU. It uses the fastest number format that keeps its accuracy on the val split."""
    import yaop

    done = yaop.compile_model(model, dataset)
    rows: list[tuple[object, ...]] = [("network", "number format", "AP@0.5 lost", "COCO AP lost", "same boxes", "")]
    rows += [
        (name, t.precision, t.ap50_lost, t.coco_ap_lost, f"{t.agreement:.1%}", "used" if t.passed else "not used")
        for name, verdict in done.networks.items()
        for t in verdict.trials
    ]
    show(done, as_json, aligned(rows))


@app.command()
def export_model(model: TrainedArgument, output: options.OutputFile, as_json: options.JsonFlag = False) -> None:
    """Write a trained model as an ONNX file, for use in other programs."""
    import yaop

    show({"output": yaop.export_model(model, output)}, as_json, f"Wrote {output}.")
