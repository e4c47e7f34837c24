"""A snapshot is one image of the dataset, with its labels and findings, in the form that the App shows.

Each FiftyOne sample stores, as JSON, the snapshot that it was loaded from. That is the base of the three-way merge.
Existing working copies hold this JSON, so its keys must not change, and a new field needs a default.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import shapely
from msgspec import Struct, field
from shapely.geometry.base import BaseGeometry

from yaop.curation.label_boxes import Corners, UnmappedGround, by_image, corners_of, without_unmapped
from yaop.curation.labelling.polylines import Line, rings_to_show
from yaop.curation.labelling.proposal_model import teaching_ranks
from yaop.curation.qa.findings import Finding
from yaop.dataset.store import Dataset
from yaop.dataset.truth_selection import latest_visits
from yaop.records.rows import Image, Label, Site, Visit, stable_id

MAIN_SLICE = "main"
"""The group slice that the App's grid shows."""
CONFLICT = "conflict: "
"""The start of an image flag that reports a merge conflict."""

Relative = tuple[float, ...]
"""FiftyOne's x, y, width and height, as fractions of the image."""
_HATCH_SPACING = 0.13
"""The gap between the diagonal lines on unmapped ground, as a fraction of the image. Any sparse spacing would do."""


class AppBox(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """The attributes of a FiftyOne detection that the user can edit. They come from a label and from its site.

    This cannot be a `Label`, because it holds whatever the user entered, such as a new class or an empty box. The App's
    fields and the stored documents are derived from these annotations.
    """

    label: str = ""
    """The name of the class."""
    bounding_box: Relative = ()
    state: str = "accepted"
    site: str | None = None
    site_name: str | None = None
    """The name of another site that the user has chosen in the App's form. An empty name means no site."""
    crowd: bool = False
    signs: tuple[str, ...] = ()
    material: str | None = None
    movement: str | None = None


class AppOutline(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """The attributes of a FiftyOne polyline that the user can edit."""

    label: str = ""
    """A class that the user has chosen. yaop leaves it empty, since the App would print it over the landslide."""
    points: tuple[Line, ...] = ()
    """A ring for each part and each hole."""
    state: str = "accepted"
    mask_of: str | None = None
    """The key of a box, if this is a mask that the user has painted on it."""


class Editable(Struct, frozen=True, kw_only=True, gc=False):
    """The part of a sample that the user can edit in the App."""

    reviewed: bool
    tags: tuple[str, ...]
    boxes: dict[str, AppBox]
    """The keys are FiftyOne's label ids."""
    outlines: dict[str, AppOutline] = {}


class ShownFinding(Struct, frozen=True, gc=False):
    """A QA finding as the App shows it on one image."""

    id: str
    kind: str
    rank: int
    message: str
    verdict: str | None
    remedy: str | None
    boxes: tuple[Relative, ...]


class Snapshot(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One image as it was loaded into the App: its editable part, and the read-only information beside it."""

    image_id: int
    name: str
    width_px: int
    height_px: int
    pixels: str | None
    filepath: str
    editable: Editable = field(name="content")
    facts: dict[str, str | float] = {}
    """The sample's read-only fields."""
    box_facts: dict[str, dict[str, str | float]] = {}
    """The read-only attributes of each box, under the same keys as `editable.boxes`."""
    outline_owners: dict[str, int] = {}
    """The id of each outline's label, under the same keys as `editable.outlines`."""
    outline_facts: dict[str, dict[str, str | float]] = {}
    location: tuple[float, float] | None = None
    group: tuple[str, str] | None = None
    """FiftyOne's id of the group, and the name of the slice."""
    findings: tuple[ShownFinding, ...] = field(default=(), name="remarks")
    unmapped: tuple[Line, ...] = ()
    """The lines that show unmapped ground. They are outside `editable`, so no edit in the App can change them."""


def object_id(*parts: object) -> str:
    """Return an id in FiftyOne's form, 24 hexadecimal digits, that depends only on these parts."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def box_key(image_id: int, label: int) -> str:
    """Return FiftyOne's id for a label: 8 digits of a hash of the image's id, followed by the label's own id."""
    return object_id(image_id)[:8] + label.to_bytes(8, signed=True).hex()


def label_id(image_id: int, key: str) -> int:
    """Invert `box_key`. For a box that was drawn in the App, derive an id from the key that FiftyOne gave it."""
    if key[:8] == object_id(image_id)[:8]:
        return int.from_bytes(bytes.fromhex(key[8:]), signed=True)
    return stable_id("drawn", image_id, key)


def relative(corners: Corners, image: Image) -> Relative:
    """Convert pixel corners to FiftyOne's form of a box."""
    x1, y1, x2, y2 = corners
    return x1 / image.width_px, y1 / image.height_px, (x2 - x1) / image.width_px, (y2 - y1) / image.height_px


def box_text(corners: Corners) -> str:
    """Name a box in a message."""
    return "the box " + " ".join(f"{edge:.0f}" for edge in corners)


def _hatching(region: shapely.Geometry, image: Image) -> tuple[Line, ...]:
    """Return a region's edges and diagonal lines across it. FiftyOne's fill would hide the ground and any holes."""
    # The App puts a dot on every corner, and an outline that was traced from a mask has one at every pixel.
    outline_px = shapely.simplify(region, 1.0)
    shape = shapely.transform(outline_px, lambda xy: xy / (image.width_px, image.height_px))
    diagonals = shapely.linestrings([[(x, 0), (x - 1, 1)] for x in np.arange(0, 2, _HATCH_SPACING)])
    lines = shapely.get_parts([shapely.boundary(shape), *shapely.intersection(shape, diagonals)])
    return tuple(tuple(map(tuple, shapely.get_coordinates(line).round(5).tolist())) for line in lines if line.length)


def is_grouped(dataset: Dataset) -> bool:
    """Return whether the App groups the views of each site, which it does if any image has a camera."""
    return bool(dataset.images.arrow["view"].null_count < len(dataset.images))


def _groups(images: Iterable[Image]) -> dict[int, tuple[str, str]]:
    """Return the group id and the slice name of each image, under the image's id."""
    groups, views = {}, defaultdict(list)
    for image in images:
        if (view := image.view) is None:
            groups[image.id] = object_id("image", image.id), MAIN_SLICE
        else:
            order = ("optimal", "ortho", "multi").index(view.kind), view.tilt, view.heading, image.name
            views[view.target].append((order, view.kind, image.id))
    for target, members in views.items():
        # The grid shows one slice, so the group's best view takes a name that every group has.
        (*_, first), *others = sorted(members)
        group, seen = object_id("target", target), Counter[str]()
        groups[first] = group, MAIN_SLICE
        for _, kind, image_id in others:
            seen[kind] += 1
            groups[image_id] = group, kind if kind != "multi" and seen[kind] == 1 else f"{kind}-{seen[kind]}"
    return groups


def _around(label: Label, image: Image) -> Corners:
    """Return a frame a little outside a label's box, which would otherwise hide it."""
    gap_px = image.width_px / 60
    return label.x1 - gap_px, label.y1 - gap_px, label.x2 + gap_px, label.y2 + gap_px


def _findings_by_image(dataset: Dataset, findings: Sequence[Finding]) -> dict[str, list[ShownFinding]]:
    named = {image.name: image for image in dataset.images}
    found = defaultdict(list)
    for rank, finding in enumerate(findings, 1):
        labels = [dataset.labels.by_id[label] for label in finding.labels if label in dataset.labels.by_id]
        for image in (named[name] for name in dict.fromkeys(finding.images) if name in named):
            boxes = [_around(label, image) for label in labels if label.image_id == image.id]
            if finding.suggestion and finding.suggestion.image == image.name:
                boxes.append(finding.suggestion.xyxy)
            boxes += [
                region for name, region in zip(finding.images, finding.regions, strict=False) if name == image.name
            ]
            shown = tuple(relative(box, image) for box in boxes)
            found[image.name].append(
                ShownFinding(finding.id, finding.kind, rank, finding.message, finding.verdict, finding.remedy, shown)
            )
    return found


def _without_none(**facts: str | float | None) -> dict[str, str | float]:
    return {name: value for name, value in facts.items() if value is not None}


def _site_facts(site: Site | None, visits: Mapping[str, Visit]) -> dict[str, str | float]:
    if site and (visit := visits.get(site.id)):
        return _without_none(site_name=site.name, status=visit.status, reason=visit.reason)
    return {"site_name": site.name, "status": "unverified"} if site else {}


def _box(label: Label, image: Image, dataset: Dataset) -> AppBox:
    site = dataset.sites.by_id.get(label.site_id)
    return AppBox(
        label=dataset.categories.by_id[label.category_id].name,
        bounding_box=relative(corners_of(label), image),
        state=label.state,
        site=label.site_id,
        crowd=label.crowd,
        signs=site.signs if site else (),
        material=site.material if site else None,
        movement=site.movement if site else None,
    )


def shown_outline(label: Label) -> BaseGeometry | None:
    """Return a label's outline, unless it has none or somebody dismissed it."""
    return shapely.from_wkb(label.outline) if label.outline and label.outline_state != "dismissed" else None


def _outline(label: Label, outline: BaseGeometry, image: Image) -> AppOutline:
    rings = rings_to_show(outline, (image.width_px, image.height_px))
    return AppOutline(points=rings, state=label.outline_state or label.state)


def site_choices(dataset: Dataset) -> dict[str, str]:
    """Return the id of each site under the name that the App lists, in order. A shared name gets the id as well."""
    sites = [site for site in dataset.sites if not site.withdrawn]
    uses = Counter(site.name for site in sites)
    return dict(sorted((site.name + f" ({site.id})" * (uses[site.name] > 1), site.id) for site in sites))


def _main_site(dataset: Dataset, image: Image, labels: Iterable[Label]) -> Site | None:
    """Return the site that the camera was aimed at, or else the only site that these labels belong to."""
    if image.view and (site := dataset.sites.by_id.get(image.view.target)) and not site.withdrawn:
        return site
    shown = {label.site_id for label in labels if label.site_id}
    return dataset.sites.by_id[shown.pop()] if len(shown) == 1 else None


def _location(image: Image, site: Site | None) -> tuple[float, float] | None:
    if image.view:
        return image.view.lon, image.view.lat
    if site and site.geometry:
        centre = shapely.from_wkb(site.geometry).centroid
        return centre.x, centre.y
    return None


def snapshots_of(
    dataset: Dataset, files: Mapping[int, str], findings: Sequence[Finding], loaded: Iterable[Snapshot]
) -> list[Snapshot]:
    """Return a snapshot of each image that has a file to show, in order of name.

    `files` maps image ids to paths. A box or an outline keeps the key that it has in `loaded`, since an open editor
    goes on using that.
    """
    box_keys, outline_keys = dict[int, str](), dict[int | None, str]()
    for old in loaded:
        box_keys |= {label_id(old.image_id, key): key for key in old.editable.boxes}
        drawn = (key for key, outline in old.editable.outlines.items() if not outline.mask_of)
        outline_keys |= {old.outline_owners.get(key): key for key in drawn}
    images = sorted((image for image in dataset.images if image.id in files), key=lambda image: image.name)
    groups = _groups(images) if is_grouped(dataset) else {}
    found, visits, sites = _findings_by_image(dataset, findings), latest_visits(dataset.visits), dataset.sites.by_id
    ranks = teaching_ranks(dataset.root)
    kept = dataset.labels.where(~dataset.labels.has("state", ["dismissed"]))
    shown, unmapped = by_image(without_unmapped(kept)), UnmappedGround(kept).outlines

    def snapshot(image: Image) -> Snapshot:
        labels = {box_keys.get(label.id) or box_key(image.id, label.id): label for label in shown[image.id]}
        site = _main_site(dataset, image, labels.values())
        boxes = {key: _box(label, image, dataset) for key, label in labels.items()}
        outlined, outlines = {}, {}
        for label in labels.values():
            if (outline := shown_outline(label)) is not None:
                key = outline_keys.get(label.id) or object_id("outline", label.id)
                outlined[key], outlines[key] = label, _outline(label, outline, image)
        rank = next((each.rank for each in found[image.name]), None)
        facts = _without_none(
            split=image.split, site=site.id if site else None, qa_rank=rank, teaching_rank=ranks.get(image.id)
        )
        if image.view:
            facts |= {"kind": image.view.kind, "heading": image.view.heading, "tilt": image.view.tilt}
        return Snapshot(
            image_id=image.id,
            name=image.name,
            width_px=image.width_px,
            height_px=image.height_px,
            pixels=image.pixels,
            filepath=files[image.id],
            editable=Editable(reviewed=image.reviewed, tags=image.flags, boxes=boxes, outlines=outlines),
            facts=facts | _site_facts(site, visits) | {"source": "synthetic" if image.synthetic else image.source},
            box_facts={
                key: _without_none(origin=label.origin, confidence=label.score, visible=label.visible)
                | _site_facts(sites.get(label.site_id), visits)
                for key, label in labels.items()
            },
            outline_owners={key: label.id for key, label in outlined.items()},
            outline_facts={key: _without_none(outlined_by=label.outlined_by) for key, label in outlined.items()},
            location=_location(image, site),
            group=groups.get(image.id),
            findings=tuple(found[image.name]),
            unmapped=_hatching(unmapped[image.id], image) if image.id in unmapped else (),
        )

    return [snapshot(image) for image in images]
