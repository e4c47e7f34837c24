"""Each command beside the call that does the same from Python.

A job runs in an empty folder among the inputs of one size, so `../plan.csv` is an input and `out` is new.
In a repository's name, SIZE stands for the size, and NEW for a name that the Hub does not have yet.
"""

from dataclasses import dataclass, field

IMAGES = {"small": 80, "usual": 1_000, "large": 10_000}
SITES = {"small": 8, "usual": 50, "large": 500}
VIEW_PX, IMAGE_PX = 128, 64
RANGE_M = 150
TRAINING = {"training.image_px": IMAGE_PX, "training.batch": 64}


class Call:
    """A function of `yaop` by name, and its arguments."""

    def __init__(self, name: str, /, *arguments: object, **options: object) -> None:
        self.name, self.arguments, self.options = name, arguments, options


@dataclass(frozen=True)
class Job:
    """One row of the table."""

    command: str
    call: Call
    usual: str | None = "1,000 images"
    """The usual input. With None, the job has no input that grows."""
    variant: str = ""
    copies: tuple[str, ...] = ()
    """The inputs that the job changes, and therefore gets its own copy of."""
    page: str = ""
    """The page of results that has a peer's time."""
    peer: dict[str, str] = field(default_factory=dict)
    """A peer's name and script, to time on the large input."""

    @property
    def words(self) -> str:
        """The command with no arguments."""
        first, *rest = self.command.split()
        return f"{first} {rest[0]}" if first in ("capture", "dataset", "proposals", "field", "leaderboard") else first

    @property
    def name(self) -> str:
        return "-".join([*self.words.split(), *self.variant.split()])

    @property
    def sizes(self) -> list[str]:
        return list(IMAGES) if self.usual else ["small"]


_DEM, _IMAGERY = "../../land/dem.tif", "../../land/ortho.tif"
_SIZE = f"{VIEW_PX}x{VIEW_PX}"
_SETTINGS = " ".join(f"--set {name}={value}" for name, value in TRAINING.items())
_VIEWS, _SITES, _BOXES = "400 views", "50 sites", "100,000 boxes"

_HASHING = """
import hashlib, pathlib
[hashlib.sha256(path.read_bytes()).digest() for path in pathlib.Path("../coco").rglob("*.jpg")]
"""
_PUSH_TO_HUB = """
import datasets
datasets.load_dataset("imagefolder", data_dir="../coco/images").push_to_hub("us/NEW")
"""
_LOAD_DATASET = """
import datasets
datasets.load_dataset("us/SIZE")
"""

JOBS = [
    Job(
        f"capture plan --sites ../sites.geojson --dem {_DEM} --range {RANGE_M} --size {_SIZE} -o plan.csv",
        Call("plan_views", "plan.csv", sites="../sites.geojson", dem=_DEM, range_m=RANGE_M, size=_SIZE),
        _SITES,
    ),
    Job("capture tour ../plan.csv -o out", Call("write_tours", "../plan.csv", "out"), _VIEWS, page="tours"),
    Job(
        f"capture ingest ../plan.csv ../tours/frames --dem {_DEM} -o out",
        Call("ingest", "../plan.csv", "../tours/frames", "out", dem=_DEM),
        _VIEWS,
    ),
    Job(
        f"capture render ../plan.csv --imagery {_IMAGERY} --dem {_DEM} -o out",
        Call("render", "../plan.csv", "out", imagery=_IMAGERY, dem=_DEM),
        _VIEWS,
        page="render",
    ),
    Job(
        "dataset add-sites views ../sites.geojson",
        Call("add_sites", "views", "../sites.geojson"),
        _VIEWS,
        copies=("views",),
    ),
    Job("dataset import ../coco -o out", Call("import_dataset", "../coco", "out"), page="formats"),
    Job(
        "dataset export ../dataset --format coco -o out",
        Call("export_dataset", "../dataset", "out", format="coco"),
        page="formats",
    ),
    Job(
        "dataset review found ../decisions.csv",
        Call("review_findings", "found", "../decisions.csv"),
        _VIEWS,
        copies=("found",),
    ),
    Job("dataset export-sites ../sited -o out.gpkg", Call("export_sites", "../sited", "out.gpkg"), _SITES),
    Job("dataset group imported", Call("group_images", "imported"), copies=("imported",), page="overlaps"),
    Job(
        "dataset split dataset --resplit",
        Call("split_dataset", "dataset", resplit=True),
        variant="after group",
        copies=("dataset", "cache"),
    ),
    Job(
        "dataset split sited --ratios 1:0:1 --test-area ../east.geojson",
        Call("split_dataset", "sited", ratios="1:0:1", areas={"test": "../east.geojson"}),
        _VIEWS,
        variant="posed",
        copies=("sited",),
    ),
    Job("dataset info ../dataset", Call("info", "../dataset")),
    Job("dataset commit imported -m First", Call("commit", "imported", "First"), copies=("imported",)),
    Job("dataset tag dataset v2", Call("tag_version", "dataset", "v2"), copies=("dataset",)),
    Job("dataset rule ../dataset", Call("truth_rule", "../dataset")),
    Job("dataset log ../dataset", Call("history", "../dataset")),
    Job("dataset diff ../dataset@v1 ../proposed", Call("diff", "../dataset@v1", "../proposed")),
    Job("dataset restore proposed v1", Call("restore", "proposed", "v1"), copies=("proposed",)),
    Job("dataset check ../dataset", Call("check", "../dataset"), peer={"`hashlib`": _HASHING}),
    Job(
        "dataset push ../dataset@v1 us/NEW",
        Call("push", "../dataset@v1", "us/NEW"),
        peer={"`push_to_hub`": _PUSH_TO_HUB},
    ),
    Job(
        "dataset pull us/SIZE -o out",
        Call("pull", "us/SIZE", "out"),
        peer={"`load_dataset`": _LOAD_DATASET},
    ),
    Job(
        "label dataset --port 0 --no-browser --no-qa",
        Call("labelling", "dataset", port=0),
        copies=("dataset",),
        page="labelling",
    ),
    Job(
        "outline dataset --split test --sam ../../sam",
        Call("outline", "dataset", split="test", sam="../../sam"),
        None,
        copies=("dataset",),
        page="outlining",
    ),
    Job(
        "proposals load dataset ../first.parquet",
        Call("load_proposals", "dataset", "../first.parquet"),
        _BOXES,
        copies=("dataset",),
    ),
    Job("proposals accept proposed", Call("accept_proposals", "proposed"), copies=("proposed",)),
    Job("proposals dismiss proposed", Call("dismiss_proposals", "proposed"), copies=("proposed",)),
    Job("field export ../sited -o out", Call("export_field_kit", "../sited", "out"), _SITES),
    Job("field import sited ../form.csv", Call("import_visits", "sited", "../form.csv"), _SITES, copies=("sited",)),
    Job(
        "qa ../dataset --predictions ../first.parquet",
        Call("qa", "../dataset", "../first.parquet"),
        variant="after group",
        copies=("cache",),
    ),
    Job("qa ../sited", Call("qa", "../sited"), _VIEWS, variant="posed"),
    Job(
        f"train yolov5n ../dataset --epochs 1 {_SETTINGS} -o out",
        Call("train", "yolov5n", "../dataset", "out", epochs=1, settings=TRAINING),
        page="training",
    ),
    Job("push-model ../../model us/NEW", Call("push_model", "../../model", "us/NEW"), None),
    Job(
        "predict ../../model ../dataset -o out.parquet",
        Call("predict", "../../model", "../dataset", "out.parquet"),
        page="runtime",
    ),
    Job("compile ../../model ../dataset", Call("compile_model", "../../model", "../dataset")),
    Job("export-model ../../model -o out.onnx", Call("export_model", "../../model", "out.onnx"), None),
    Job("score ../dataset ../first.parquet", Call("score", "../dataset", "../first.parquet"), _BOXES, page="scoring"),
    Job(
        "compare ../dataset ../first.parquet ../second.parquet",
        Call("compare", "../dataset", "../first.parquet", "../second.parquet"),
        f"2 × {_BOXES}",
    ),
    Job(
        "fuse ../first.parquet ../second.parquet -o out.parquet",
        Call("fuse", ["../first.parquet", "../second.parquet"], "out.parquet"),
        f"2 × {_BOXES}",
        page="fusion",
    ),
    Job(
        "benchmark ../suite.toml ../dataset -o out",
        Call("run_benchmark", "../suite.toml", "../dataset", "out"),
        "2 × 20,000 boxes",
    ),
    Job(
        f"survey ../../fixed-box --imagery {_IMAGERY} --dem {_DEM} --area ../area.geojson --size {_SIZE} --range 300 "
        "--min-score 0 -o out",
        Call(
            "run_survey",
            "../../fixed-box",
            "out",
            imagery=_IMAGERY,
            dem=_DEM,
            area="../area.geojson",
            size=_SIZE,
            range_m=300,
            min_score=0,
        ),
        "1.4 km²",
        page="survey",
    ),
    Job(
        "leaderboard new ../dataset@v1 --labels published -o out",
        Call("new_board", "../dataset@v1", "out", labels="published"),
    ),
    Job(
        "leaderboard submit board ../test.parquet --name Second --min-score 0.5",
        Call("submit", "board", "../test.parquet", name="Second", min_score=0.5),
        "10,000 boxes",
        copies=("board",),
    ),
    Job("leaderboard verify ../board", Call("verify_boards", "../board"), "10,000 boxes"),
    Job("leaderboard build ../board -o out", Call("build_site", "../board", "out"), "10,000 boxes"),
    Job("demo out --small --minutes 0.05", Call("run_demo", "out", small=True, minutes=0.05), None),
]
NAMED = {job.name: job for job in JOBS}
