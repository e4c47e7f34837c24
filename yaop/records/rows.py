"""The rows of a dataset's tables. Their annotations are the stored schema.

A field that is added after a release must default to None, because a column of nulls does not change a version's hash.
Geometries are WKB in WGS 84 longitude and latitude. A blob is a stored file, whose name is its SHA-256 and its suffix.
"""

import hashlib
from typing import ClassVar, Literal

from msgspec import Struct

ViewKind = Literal["ortho", "optimal", "multi"]
Split = Literal["train", "val", "test"]
Material = Literal["soil", "rock"]
Movement = Literal["sliding", "falling", "flowing"]
Sign = Literal["double_grooves", "armchair", "back_wall", "radial_cracks", "vegetation_change"]
VisitStatus = Literal["confirmed", "rejected", "inaccessible"]
SiteStatus = Literal["confirmed", "rejected", "inaccessible", "unverified"]
ImageSource = Literal["imported", "rendered", "google-earth"]
LabelOrigin = Literal["drawn", "projected", "imported", "model", "unmapped"]
LabelState = Literal["accepted", "proposed", "dismissed"]
TruthRule = Literal["unless-rejected", "verified-only"]
"""Which sites are ground truth: all that no field visit rejected, or only those that a visit confirmed."""

OVERLAPS_TRAIN = "overlaps-train"
"""The flag of a validation or test image that shows the same ground as a training image."""


def stable_id(*parts: str | int | float) -> int:
    """Return an id that depends only on its parts. It has at most 15 digits, so JavaScript and spreadsheets keep it."""
    digest = hashlib.sha256("\x1f".join(map(str, parts)).encode()).digest()
    return int.from_bytes(digest[:8]) >> 15


class View(Struct, frozen=True, kw_only=True, gc=False):
    """A camera, as in KML's LookAt: the heading is from true north, tilt 0 is straight down, and the range is slant."""

    view_id: str
    kind: ViewKind
    target: str
    """The id of the site, or the name of the grid cell, that the view was planned for."""
    lon: float
    lat: float
    heading: float
    tilt: float
    range_m: float
    fov_deg: float
    """The horizontal field of view."""
    width_px: int
    height_px: int
    elevation_m: float | None = None
    """The height of the point that the camera looks at. If it is None, that point is on the ground."""


class ReliefRecipe(Struct, frozen=True, kw_only=True, gc=False):
    """How an elevation model was drawn as a picture of its slope and its height above the surroundings."""

    cell_m: float
    """The size of the picture's cells. A finer elevation model is averaged to about this size."""
    near_m: float
    wide_m: float
    """The two scales of the surroundings. Each is the standard deviation of their Gaussian weights."""
    stretch: tuple[float, ...]
    """The slope, as rise over run, and the two heights in metres, by which the measures are divided."""


class Colouring(Struct, frozen=True, kw_only=True, gc=False):
    """How a source's bands were turned into 8-bit RGB. A field is None where nothing had to be chosen."""

    bands: tuple[int, ...] | None = None
    """The bands that became red, green and blue, or the one that became grey. They count from 1."""
    stretch: tuple[float, ...] | None = None
    """The two stored values that became black and white."""
    shading: float | None = None
    """The strength of the hill shading that was added, from 0 to 1."""
    layout: str | None = None
    """The source's data type and bands, as in "uint16: blue, green, red, other". The choices fit only such a source."""
    relief: ReliefRecipe | None = None
    """Set if the picture is not a photo, and was drawn from the terrain alone."""


class Row(Struct, frozen=True, kw_only=True, gc=False):
    """A table's row, identified by its `id`."""

    UNHASHED: ClassVar[tuple[str, ...]] = ()
    """Fields that are private or local to one copy, and so stay out of a version's hash."""


class Category(Row, frozen=True, kw_only=True):
    """A class of object."""

    id: int
    name: str


class Image(Row, frozen=True, kw_only=True):
    """A picture, whose pixels may be absent."""

    UNHASHED = ("recaptured",)

    id: int
    name: str
    """A relative path with forward slashes and the file's suffix. It is unique in the dataset."""
    width_px: int
    height_px: int
    """The size is that of the upright image, after any EXIF rotation."""
    pixels: str | None = None
    """The blob that the labels were made on."""
    recaptured: str | None = None
    """The blob of the same view captured again, which is used if a release withheld `pixels`."""
    source: ImageSource = "imported"
    synthetic: bool = False
    licence: str | None = None
    credit: str | None = None
    split: Split | None = None
    group: int | None = None
    """Images that show the same ground have the same group."""
    reviewed: bool = False
    """Whether its labels are complete. An image that is not reviewed is never used for training or scoring."""
    flags: tuple[str, ...] = ()
    view: View | None = None
    footprint: bytes | None = None
    terrain_id: str | None = None
    colouring: Colouring | None = None
    """None for an ordinary 8-bit picture that was taken as it is."""
    absolute_height: bool | None = None
    """True if a Google Earth tour stated the height of this view's target. Other tours follow Earth's own terrain."""
    reviewed_by_hand: bool | None = None
    """True if a person reviewed the whole picture, and False if an inventory did. None if that was not recorded."""


class Label(Row, frozen=True, kw_only=True):
    """A box, and perhaps an outline, in pixels from the top-left corner of the upright image."""

    id: int
    image_id: int
    category_id: int
    x1: float
    y1: float
    x2: float
    y2: float
    site_id: str | None = None
    origin: LabelOrigin = "imported"
    state: LabelState = "accepted"
    crowd: bool = False
    difficult: bool | None = None
    """Pascal VOC's "difficult" flag, which is kept for export. Such a box still counts as ground truth."""
    area: float | None = None
    """COCO's area of the object, if it differs from that of the box."""
    visible: float | None = None
    """The fraction of the site that is inside the picture and not hidden by terrain."""
    score: float | None = None
    """The confidence of the model that proposed it."""
    outline: bytes | None = None
    """A polygon or several, with holes, as WKB in the same pixels as the box. It need not fill the box."""
    outline_state: Literal["proposed", "dismissed"] | None = None
    """Set if the outline is not truth even where the box is. None means that the outline has the label's state."""
    outlined_by: str | None = None
    """The model that drew the outline, or "ellipse" if it is only an estimate from a box. Accepting it keeps this."""


class FindingFacts(Struct, frozen=True, kw_only=True, gc=False):
    """What the latest survey that found a site says of it, beyond its outline and its score."""

    ids: tuple[str, ...]
    """The ids that surveys gave it. Each survey makes its own, from the position of the outline."""
    picture: str | None = None
    """The blob of a close-up, whose imagery has this `credit`."""
    credit: str | None = None
    slope_deg: float | None = None
    aspect_deg: float | None = None


class Site(Row, frozen=True, kw_only=True):
    """A suspected landslide."""

    UNHASHED = ("inventories", "finding", "covers")

    id: str
    name: str
    geometry: bytes | None = None
    """A point or an outline. It is None if the site is known only from images with no camera."""
    origin: Literal["inventory", "drawn", "model", "described"] = "inventory"
    """A "described" site only holds the signs, material and movement of a box that had no site."""
    category: str = "landslide"
    material: Material | None = None
    movement: Movement | None = None
    signs: tuple[Sign, ...] = ()
    description: str | None = None
    attributes: str | None = None
    """The inventory's other columns, as a JSON object with sorted keys."""
    saved_view: View | None = None
    """The view that someone saved with the placemark."""
    score: float | None = None
    withdrawn: bool | None = None
    """True if it was deleted from its inventory. It is kept only because visits, views or boxes refer to it."""
    inventories: tuple[str, ...] | None = None
    """The files that list it, each as a JSON array of the absolute path and the layer that was asked for."""
    outlined_by: str | None = None
    """The model that drew the outline of a site that is not from an inventory."""
    outline_accepted: bool | None = None
    """True if a person drew or accepted such an outline. With neither field, it is an estimate from a box."""
    decision: Literal["keep", "reject"] | None = None
    """What a person decided about a survey's finding from the imagery. It is not a field visit."""
    finding: FindingFacts | None = None
    covers: tuple[str, ...] | None = None
    """The ids of later findings that did not become sites, because they lie on this one."""


class Visit(Row, frozen=True, kw_only=True):
    """A field record. A site's latest visit, by date and then by sequence, gives its status."""

    UNHASHED = ("observer", "note", "photos", "salt")

    id: str
    site_id: str
    status: VisitStatus
    date: str
    """The day of the visit, as YYYY-MM-DD."""
    sequence: int = 0
    """The visit's position among the visits to this site on the same day, from 0."""
    reason: str | None = None
    lon: float | None = None
    lat: float | None = None
    observer: str | None = None
    note: str | None = None
    photos: tuple[str, ...] = ()
    salt: str | None = None
    seal: str | None = None
    """The salted digest that stands for the private fields in a version's hash. The store sets it."""


class Decision(Row, frozen=True, kw_only=True):
    """A person's decision about the QA finding that has this id."""

    id: str
    kind: str
    verdict: Literal["accepted", "dismissed"]
    reason: str | None = None


class Area(Row, frozen=True, kw_only=True):
    """Ground that is fully mapped, or that belongs to one split."""

    UNHASHED = ("source",)

    id: str
    geometry: bytes
    role: Literal["mapped", "train", "val", "test"] = "mapped"
    source: str | None = None
    """The absolute path of the file that a mapped area was read from. For bounds, that of their inventory."""


class Rule(Row, frozen=True, kw_only=True):
    """A choice of the dataset's keeper that decides which labels are ground truth."""

    id: Literal["truth"] = "truth"
    value: TruthRule


class Terrain(Row, frozen=True, kw_only=True):
    """An elevation model that images were captured with."""

    UNHASHED = ("location", "blob")

    id: str
    """A digest of the heights, so that it stays the same when the file moves."""
    credit: str | None = None
    encoding: str | None = None
    location: str | None = None
    """The path or address that it was read from."""
    blob: str | None = None
    """The blob of a copy that is stored in the dataset."""
