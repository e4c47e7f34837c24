"""Arguments and options that mean the same in every command that has them.

Those with lower-case names are functions, because their type or `show_default` depends on the command.
"""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

DatasetArgument = Annotated[
    str, Argument(metavar="DATASET", help="A dataset's folder, or FOLDER@VERSION for one version.")
]
FolderArgument = Annotated[Path, Argument(metavar="DATASET", help="A dataset's folder.")]
PlanArgument = Annotated[Path, Argument(metavar="PLAN", help="A CSV or XLSX file from `yaop capture plan`.")]
PredictionsArgument = Annotated[Path, Argument(help="A detector's boxes: .json, .parquet, .csv or a text folder.")]
ModelArgument = Annotated[
    str, Argument(help="A model folder, hf://OWNER/NAME, an Ultralytics .pt, a transformers model or file.py:function.")
]

# What is written
JsonFlag = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
OutputFile = Annotated[Path, Option("--output", "-o", help="The file to write.")]
OutputFolder = Annotated[Path, Option("--output", "-o", help="The folder to write.")]
OutputDataset = Annotated[Path, Option("--output", "-o", help="The dataset to create or add to.")]
ReportOption = Annotated[Path | None, Option("--report", help="Also write a report to this .html file.")]
SeedOption = Annotated[int, Option("--seed", min=0, help="The random seed. The same seed gives the same result.")]

# Which images and labels
SplitOption = Annotated[str | None, Option("--split", help="Use only this split: train, val or test.")]
ViewsOption = Annotated[str | None, Option("--views", help="Use only these kinds of view: ortho,optimal,multi.")]
ShapesOption = Annotated[
    Literal["boxes", "outlines"], Option("--shapes", help="Score the boxes, or the outlines and the area they cover.")
]
UnverifiedOption = Annotated[
    Literal["ignore", "truth"] | None,
    Option("--unverified", help="Ignore unverified sites, or count them as ground truth, whatever the dataset's rule."),
]

# Reading labels and predictions
ImagesOption = Annotated[Path | None, Option("--images", help="The image folder, if it is not with the labels.")]
ClassesOption = Annotated[
    str | None,
    Option("--classes", help="The class names in the order of their numbers: a,b,c, a text file or data.yaml."),
]
ColumnsOption = Annotated[
    str | None, Option("--columns", help="The columns of text predictions, such as class,score,x1,y1,x2,y2.")
]
ValOption = Annotated[
    Path | None, Option("--val", help="Predictions on the val split, from which to choose the confidence threshold.")
]

# Reading inventories and areas
CrsOption = Annotated[str | None, Option("--crs", help="The file's coordinate system, such as EPSG:32649 or gcj02.")]
LayerOption = Annotated[str | None, Option("--layer", help="Read only this layer of a GeoPackage, zip or folder.")]
WhereOption = Annotated[str | None, Option("--where", help="Read only the features that have COLUMN=VALUE.")]
EncodingOption = Annotated[
    str | None, Option("--encoding", help="The code page, such as gbk, of a file whose text is not UTF-8.")
]
PositionOption = Annotated[
    str | None,
    Option("--position", help="The headings of a table's position: LON,LAT or X,Y, or one column of WKT or both."),
]
area_option = partial(Option, "--area", help="The area: polygons, a raster, W,S,E,N in degrees, yanan or jingbian.")
mapped_option = partial(Option, "--mapped", help="Where the inventory is complete: polygons, a raster or W,S,E,N.")

# Cameras and imagery
size_option = partial(Option, "--size", metavar="WxH", help="A view's width and height, in pixels.")
fov_option = partial(Option, "--fov", help="The camera's horizontal field of view, in degrees.")
OverlapOption = Annotated[
    float | None, Option("--overlap", help="How much neighbouring views of an area overlap, from 0 to 1.")
]
DemOption = Annotated[str | None, Option("--dem", help="The elevation model: a raster, folder, URL or `copernicus`.")]
_source_option = partial(Option, show_default="as recorded in the dataset or model")
ShadingOption = Annotated[
    float | None, _source_option("--shading", help="Add hill shading of this strength, from 0 to 1.")
]
BandsOption = Annotated[
    str | None, _source_option("--bands", help="The numbers of the imagery's red, green and blue bands, such as 3,2,1.")
]
StretchOption = Annotated[
    str | None, _source_option("--stretch", help="The pixel values to show as black and white, such as 0,3000.")
]

# Training and running
MinutesOption = Annotated[float | None, Option("--minutes", help="The time limit for training one model.")]
EpochsOption = Annotated[int | None, Option("--epochs", help="How many epochs to train, unless --minutes ends first.")]
PresetOption = Annotated[
    str | None,
    Option("--preset", help="The training settings: paper (the default with a GPU), cpu (otherwise) or quick."),
]
SetOption = Annotated[list[str] | None, Option("--set", help="Change one recipe setting, as in training.batch=8.")]
DeviceOption = Annotated[
    str, Option("--device", help="auto, cpu, cuda or cuda:N. To predict without the compiled model, use cpu-plain.")
]

# Publishing
LicenceOption = Annotated[str | None, Option("--licence", "--license", help="The images' licence, such as CC-BY-4.0.")]
ModelLicenceOption = Annotated[str | None, Option("--licence", "--license", help="The model's licence, such as mit.")]
CreditOption = Annotated[str | None, Option("--credit", help="Who made the images.")]
RepoArgument = Annotated[str, Argument(help="The Hugging Face repository, as OWNER/NAME. It is created if needed.")]
PublicFlag = Annotated[bool, Option("--public", help="Let anyone read it. Otherwise it is private.")]
SubmitToOption = Annotated[str | None, Option("--submit-to", help="The web address for leaderboard submissions.")]
