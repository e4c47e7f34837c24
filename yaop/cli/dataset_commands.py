"""The commands that build a dataset: `import`, `export`, `add-sites`, `review`, `export-sites`, `split` and `group`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from yaop.cli import options
from yaop.cli.output import aligned, named_counts, show
from yaop.errors import counted

app = Typer()

_AREA = "Put the views of this area in {}: a file of polygons, a named area or W,S,E,N."
_COMING_BACK = (
    "When you import these images again, only those that somebody labelled become reviewed. To confirm that an image "
    'has no landslide, give it a tag or a box of the class "nothing-here".'
)


def _contents(images: int, boxes: int, splits: dict[str, int] | None = None) -> str:
    by_split = f" ({named_counts(splits)})" if splits else ""
    return f"{counted(images, 'image')}{by_split} and {counted(boxes, 'box', 'boxes')}"


@app.command("import")
def import_(
    source: Annotated[str, Argument(help="A label file, a folder, a zip, or hf://OWNER/NAME.")],
    output: options.OutputDataset,
    images: options.ImagesOption = None,
    format: Annotated[
        Literal["coco", "voc", "yolo", "cvat", "labelme", "hf", "masks", "images"] | None,
        Option(case_sensitive=False, help="The format to read, if the source contains more than one."),
    ] = None,
    classes: options.ClassesOption = None,
    bands: options.BandsOption = None,
    stretch: options.StretchOption = None,
    crs: Annotated[
        str | None,
        Option(help="The coordinate system of world files, such as EPSG:32649. `none` ignores their positions."),
    ] = None,
    encoding: options.EncodingOption = None,
    split: Annotated[str | None, Option(help="Put every image in this split.")] = None,
    licence: options.LicenceOption = None,
    credit: options.CreditOption = None,
    coordinates: Annotated[
        Literal["image", "declared"] | None,
        Option(help="If the labels declare a wrong image size: which size the boxes fit."),
    ] = None,
    difficult: Annotated[Literal["truth", "ignore"], Option(help="How to count VOC's `difficult` boxes.")] = "truth",
    replace: Annotated[bool, Option("--replace", help="Replace the labels of images already imported.")] = False,
    confirm_empty: Annotated[
        bool, Option("--confirm-empty", help="Somebody looked at every image, so those with no labels are empty.")
    ] = False,
    as_json: options.JsonFlag = False,
) -> None:
    """Add labels and images from COCO, VOC, YOLO, CVAT, LabelMe, the Hub, masks or a plain folder."""
    from yaop.dataset.importing.run_import import import_dataset

    done = import_dataset(
        source,
        output,
        images=images,
        format=format,
        classes=classes,
        bands=bands,
        stretch=stretch,
        crs=crs,
        encoding=encoding,
        split=split,
        licence=licence,
        credit=credit,
        coordinates=coordinates,
        difficult=difficult,
        replace=replace,
        confirm_empty=confirm_empty,
    )
    named = ", ".join(done.classes[:8]) + (f" and {len(done.classes) - 8} more" if len(done.classes) > 8 else "")
    unlabelled = done.format == "images" and not confirm_empty
    show(
        done,
        as_json,
        f"Read {_contents(done.images, done.labels, done.splits)} as {done.format}.",
        f"Boxes that have an outline: {done.outlines:,}." if done.outlines else "",
        "The images are not yet labelled." if unlabelled else f"Classes: {named or 'none'}.",
        *(f"- {note}" for note in done.notes),
        f"Added {_contents(done.new_images, done.new_labels)} to {done.dataset}.",
        f"Marked {counted(done.newly_reviewed, 'unlabelled image')} as reviewed." if done.newly_reviewed else "",
    )


@app.command()
def export(
    dataset: options.DatasetArgument,
    format: Annotated[
        Literal["coco", "yolo", "yolo-seg", "voc", "cvat", "labelme", "masks", "hf"],
        Option(case_sensitive=False, help="The format to write."),
    ],
    output: options.OutputFolder,
    split: options.SplitOption = None,
    views: options.ViewsOption = None,
    unverified: options.UnverifiedOption = None,
    unlabelled: Annotated[
        bool, Option("--unlabelled", help="Write the images that are not yet labelled, in place of the others.")
    ] = False,
    as_json: options.JsonFlag = False,
) -> None:
    """Write the labelled images, with their boxes and outlines, in another tool's format."""
    from yaop.dataset.exporting import export_dataset

    done = export_dataset(
        dataset, output, format=format, split=split, views=views, unverified=unverified, unlabelled=unlabelled
    )
    ignored_boxes = done.ignored - done.unmapped
    show(
        done,
        as_json,
        f"Wrote {_contents(done.images, done.labels, done.splits)} to {done.folder}.",
        f"- Ignored regions ({done.ignored_as}): {ignored_boxes:,}" if ignored_boxes else "",
        *(f"- {note}" for note in done.notes),
        _COMING_BACK if unlabelled else "",
    )


@app.command()
def add_sites(
    dataset: options.FolderArgument,
    inventory: Annotated[Path, Argument(metavar="INVENTORY", help="The mapped landslides, as a GIS file or a table.")],
    dem: options.DemOption = None,
    mapped: Annotated[str | None, options.mapped_option()] = None,
    min_visible: Annotated[
        float, Option(help="Ignore a site in a view that shows less than this fraction of it.")
    ] = 0.2,
    crs: options.CrsOption = None,
    layer: options.LayerOption = None,
    where: options.WhereOption = None,
    encoding: options.EncodingOption = None,
    position: options.PositionOption = None,
    missing: Annotated[
        Literal["keep", "remove"] | None,
        Option(help="What to do with the dataset's sites that are not in this file, if yaop cannot tell."),
    ] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Turn an inventory's outlines into boxes and outlines in every view that shows them."""
    from yaop.dataset import sites

    done = sites.add_sites(
        dataset,
        inventory,
        dem=dem,
        mapped=mapped,
        min_visible=min_visible,
        crs=crs,
        layer=layer,
        where=where,
        encoding=encoding,
        position=position,
        missing=missing,
    )
    details = {
        "Boxes that have an outline": done.outlines,
        "Outlines proposed for boxes that a person drew or accepted": done.outlines_proposed,
        "Boxes that are ignored, because little of the site is visible": done.ignored,
        "Boxes on Google Earth frames, to check with `yaop label`": done.proposed,
        "Boxes that people drew or dismissed, which were kept": done.kept,
        "Images marked as reviewed": done.reviewed,
        "Reviewed images in which ground that is unmapped or has no imagery is ignored": done.partly_mapped,
        "Images outside the mapped area, which stay unreviewed": done.outside,
        "Sites removed because the inventory no longer has them (their visits are kept)": done.removed_sites,
        "Boxes removed with those sites": done.removed_labels,
        "Drawn or field-confirmed boxes of those sites, to check with `yaop label`": done.waiting_labels,
        "Sites from other files, which stay ground truth unless you add --missing remove": done.unlisted,
    }
    boxes = counted(done.labels, "box", "boxes")
    total = f"The inventory's {counted(done.sites, 'site')} gave {boxes} in {counted(done.images, 'image')}."
    show(done, as_json, total, *(f"- {what}: {count:,}" for what, count in details.items() if count))


@app.command()
def review(
    dataset: options.FolderArgument,
    decisions: Annotated[Path, Argument(metavar="DECISIONS", help="A CSV or XLSX file with site_id and decision.")],
    encoding: options.EncodingOption = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Apply the decisions to keep or reject a survey's findings, as its map page saves them."""
    from yaop.dataset.finding_review import review_findings

    done = review_findings(dataset, decisions, encoding=encoding)
    details = {
        "Findings with no decision": done.undecided,
        "Findings on a site that the dataset already had, which is left as it is": done.on_other_sites,
        "Findings on validation or test ground, whose truth does not change": done.held_out,
        "Findings that no training view shows": done.unseen,
        "Training views that show a decided finding": done.images,
    }
    total = f"Kept {counted(done.kept, 'finding')} and rejected {done.rejected:,}. New decisions: {done.changed:,}."
    show(done, as_json, total, *(f"- {what}: {count:,}" for what, count in details.items() if count))


@app.command()
def export_sites(
    dataset: options.DatasetArgument,
    output: Annotated[Path, Option("--output", "-o", help="A .gpkg, .geojson, .kml, .kmz or .csv file to write.")],
    as_json: options.JsonFlag = False,
) -> None:
    """Write the sites for QGIS or Google Earth, with their status, area, slope, material and signs."""
    from yaop.dataset import site_export

    done = site_export.export_sites(dataset, output)
    total = f"Wrote {counted(done.sites, 'site')} ({named_counts(done.statuses)}) to {done.file}."
    show(done, as_json, total, *(f"- {note}" for note in done.notes))


@app.command()
def split(
    folder: options.FolderArgument,
    ratios: Annotated[str | None, Option(help="train:val:test. The default is the last ratios, or 8:1:1.")] = None,
    seed: options.SeedOption = 0,
    resplit: Annotated[bool, Option("--resplit", help="Discard the existing splits, and split again.")] = False,
    keep_leaks: Annotated[bool, Option("--keep-leaks", help="Keep existing splits that share ground.")] = False,
    train_area: Annotated[str | None, Option(help=_AREA.format("train"))] = None,
    val_area: Annotated[str | None, Option(help=_AREA.format("val"))] = None,
    test_area: Annotated[str | None, Option(help=_AREA.format("test"))] = None,
    crs: options.CrsOption = None,
    buffer_m: Annotated[
        float | None, Option("--buffer", help="The gap between two splits, in metres. It is 10 until you change it.")
    ] = None,
    block_m: Annotated[
        float | None,
        Option("--block", help="Cut a large area of overlapping views into blocks of at most this many metres."),
    ] = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Split images into train, val and test, so that no two splits show the same ground. Existing splits are kept."""
    from yaop.dataset.splitting.split import split_dataset

    areas = {"train": train_area, "val": val_area, "test": test_area}
    done = split_dataset(
        folder,
        ratios=ratios,
        seed=seed,
        resplit=resplit,
        keep_leaks=keep_leaks,
        areas={name: area for name, area in areas.items() if area is not None},
        crs=crs,
        buffer_m=buffer_m,
        block_m=block_m,
    )
    rows = [(name, count, done.labels[name]) for name, count in done.splits.items()]
    rows += [("none", len(done.dropped), done.dropped_labels)] * bool(done.dropped)
    show(
        done,
        as_json,
        aligned([("split", "images", "labels"), *rows]),
        f"Gave a split to {counted(done.placed, 'image')}, and changed the split of {done.moved:,}.",
        f"The dataset has {counted(done.groups, 'group')} of images that show the same ground.",
    )


@app.command()
def group(folder: options.FolderArgument, as_json: options.JsonFlag = False) -> None:
    """Find the images that show the same ground, and report any in different splits. The splits do not change."""
    from yaop.dataset.splitting.groups import group_images

    done = group_images(folder)
    rows = [("images", done.images), ("groups", done.groups), ("largest group", done.largest_group)]
    rows += [(f"{split} images that overlap train", count) for split, count in done.overlapping_train.items()]
    show(done, as_json, aligned(rows))
