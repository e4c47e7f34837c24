"""Options that mean the same in every command that has them."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

DatasetArgument = Annotated[str, Argument(metavar="DATASET", help="A dataset's folder, or FOLDER@VERSION.")]
FolderArgument = Annotated[Path, Argument(metavar="DATASET", help="A dataset's folder.")]
JsonFlag = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
OutputFile = Annotated[Path, Option("--output", "-o", help="The file to write.")]
OutputFolder = Annotated[Path, Option("--output", "-o", help="The folder to write.")]
OutputDataset = Annotated[Path, Option("--output", "-o", help="The dataset to start or add to.")]
SplitOption = Annotated[str | None, Option("--split", help="Only this split: train, val or test.")]
ViewsOption = Annotated[str | None, Option("--views", help="Only these kinds of view, from ortho,optimal,multi.")]
SeedOption = Annotated[int, Option("--seed", min=0, help="The same seed gives the same result.")]
DemOption = Annotated[str | None, Option("--dem", help="Elevation: a raster, folder, URL, or `copernicus`.")]
ReportOption = Annotated[Path | None, Option("--report", help="Also write a self-contained HTML page.")]
LicenceOption = Annotated[str | None, Option("--licence", "--license", help="The images' licence, such as CC-BY-4.0.")]
CreditOption = Annotated[str | None, Option("--credit", help="Who made the images.")]
UnverifiedOption = Annotated[
    Literal["ignore", "truth"],
    Option("--unverified", help="What sites that no visit has settled count as, in a dataset with visits."),
]
