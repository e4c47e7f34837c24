"""Frames saved from Google Earth, as posed images in a dataset."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from msgspec import structs

from yaop.capture.frame_checks import FLAGS, frame_flags
from yaop.capture.recording import Recorder
from yaop.capture.takes import join_frames
from yaop.capture.tours import MANIFEST_NAME, Manifest, read_manifest
from yaop.dataset.blobs import blob_name
from yaop.dataset.manifest import is_dataset
from yaop.dataset.store import open_dataset
from yaop.errors import InputError
from yaop.formats.pictures import IMAGE_SUFFIXES, probe, read_pixels
from yaop.formats.plan import read_plan
from yaop.formats.rasters.elevation import Dem
from yaop.formats.text import read_bytes
from yaop.kernels import in_threads
from yaop.progress import log, track
from yaop.records.rows import Image, View

CREDIT = "Google Earth"
LICENCE = "Google Earth's terms of use; not for redistribution"

_BATCH = 32
_STORE_EVERY = 2048
# What a spreadsheet that saves numbers as it shows them may round away.
_ROUNDING = {"lon": 1e-4, "lat": 1e-4, "heading": 0.51, "tilt": 0.51, "range_m": 0.51, "fov_deg": 0.51}

Frame = tuple[View, Path]


@dataclass(frozen=True)
class Ingested:
    """What became of a folder of frames."""

    dataset: Path
    added: int
    replaced: int
    """By a later recording of the same view."""
    recaptured: int
    """Attached to images whose pixels were withheld or lost."""
    unchanged: int
    repeats_dropped: int
    flagged: dict[str, list[str]]
    """The ids of the views that earned each flag."""
    missing_views: int
    """Those of the plan that have no frame in the folder."""
    missing_parts: list[str]

    def __str__(self) -> str:
        counts = {name: getattr(self, name) for name in ("added", "replaced", "recaptured", "unchanged")}
        fates = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        lines = [f"Ingested {sum(counts.values()):,} frames into {self.dataset}: {fates}."]
        lines += [f"Dropped {self.repeats_dropped:,} repeated last frame(s)."] * bool(self.repeats_dropped)
        lines += [f"Flagged {len(ids):,} as {flag}: {_some(ids)}" for flag, ids in self.flagged.items() if ids]
        if self.missing_views:
            parts = f" Not recorded: {_some(self.missing_parts)}" * bool(self.missing_parts)
            lines.append(f"{self.missing_views:,} of the plan's views have no frame here.{parts}")
        return "\n".join(lines)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + f" and {len(names) - 5:,} more" * (len(names) > 5)


def _image_files(root: Path, output: Path) -> list[Path]:
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Name the folder that Google Earth saved the frames in.")
    files = (path for path in root.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES and path.name[0] != ".")
    found = sorted(path for path in files if path.is_file())
    if output.resolve().is_relative_to(root.resolve()):
        found = [path for path in found if not path.resolve().is_relative_to(output.resolve())]
    if not found:
        raise InputError(f"{root} holds no images. In Movie Maker, choose a PNG or JPEG image sequence, not a video.")
    return found


def _find_manifest(plan: Path, frames: Path, view_ids: set[str]) -> Manifest:
    """The one around the frames, or else the only one beside them or the plan that toured these views."""
    frames = frames.resolve()
    for folder in (frames, *frames.parents[:2]):
        if (folder / MANIFEST_NAME).is_file():
            return read_manifest(folder)
    near = {path for top in (plan.resolve().parent, frames.parent) for path in top.glob(f"*/{MANIFEST_NAME}")}
    fitting: dict[Path, Manifest] = {}
    for path in sorted(near):
        found = read_manifest(path.parent)
        ours = any(view.view_id in view_ids for part in found.parts for view in part.views)
        if ours and all(found.parts != other.parts for other in fitting.values()):
            fitting[path.parent] = found
    if len(fitting) != 1:
        cause = f"there are several ({', '.join(map(str, fitting))})" if fitting else "none is near them"
        raise InputError(
            f"Numbered frames are joined to their views by the {MANIFEST_NAME} that `capture tour` wrote, and {cause}. "
            "Name its folder with --tour."
        )
    ((folder, manifest),) = fitting.items()
    log.info(f"Joining the frames by {folder / MANIFEST_NAME}.")
    return manifest


def _as_toured(planned: View, toured: View, plan: Path) -> View:
    """The camera that the frame was taken with, under the plan's kind and target."""
    for name, rounding in _ROUNDING.items():
        if abs(getattr(planned, name) - getattr(toured, name)) > rounding:
            raise InputError(
                f'{plan}: {name} of "{planned.view_id}" is {getattr(planned, name):.10g}, but was '
                f"{getattr(toured, name):.10g} in the tour that was recorded. Put it back, remove the row, "
                "or write and record the tours again."
            )
    return structs.replace(toured, kind=planned.kind, target=planned.target)


def _take(recorder: Recorder, frame: Frame) -> Image:
    view, path = frame
    data = read_bytes(path)
    picture = probe(data, path)
    # The field of view is horizontal, so the camera stays true for a frame of any size or shape.
    sized = structs.replace(view, width_px=picture.width_px, height_px=picture.height_px)
    return recorder.image(sized, data, picture.suffix, flags=frame_flags(read_pixels(data, path), view))


def _record(recorder: Recorder, frames: Sequence[Frame], fates: Counter[str]) -> list[Image]:
    images: list[Image] = []
    stored = 0
    for start in track(range(0, len(frames), _BATCH), "Ingesting"):
        images += in_threads(partial(_take, recorder), frames[start : start + _BATCH])
        if len(images) - stored >= _STORE_EVERY or len(images) == len(frames):
            fates.update(asdict(recorder.store(images[stored:])))
            stored = len(images)
    return images


def _require_same_sizes(root: Path, frames: Iterable[Frame], *, replace: bool) -> None:
    """A frame of another size makes a new image of its view, without the old one's boxes and split."""
    dataset = open_dataset(root)
    boxed = dataset.images.has("id", dataset.labels.column("image_id"))
    used = dataset.images.where(boxed | dataset.images.column("reviewed") | ~dataset.images.has("split", [None]))
    known = {image.view.view_id: image for image in used if image.view}
    for old, path in ((known[view.view_id], path) for view, path in frames if view.view_id in known):
        # A release's boxes cannot be projected again, so not even `replace` gives them up.
        released = old.recaptured or dataset.pixels_path(old) is None
        if released or not replace:
            picture = probe(read_bytes(path), path)
            if (picture.width_px, picture.height_px) != (old.width_px, old.height_px):
                raise InputError(
                    f'{path} is {picture.width_px}x{picture.height_px}, but the boxes and split of "{old.name}" belong '
                    f"to a frame of {old.width_px}x{old.height_px}. Record it at that size"
                    + ("." if released else ", or give them up with --replace.")
                )


def _recorded_again(root: Path, frames: Sequence[Frame]) -> tuple[list[Frame], list[Image]]:
    """Of frames whose views the dataset has: those that differ from an earlier frame, and the images that stay."""
    images = open_dataset(root).images if frames and is_dataset(root) else ()
    known = {image.view.view_id: image for image in images if image.view}
    again, kept = [], []
    for view, path in frames:
        old = known[view.view_id]
        if (old.recaptured or old.pixels or "").startswith(blob_name(read_bytes(path), "")):
            kept.append(old)
        else:
            again.append((view, path))
    return again, kept


def ingest(
    plan: str | os.PathLike[str],
    frames: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    dem: Dem = None,
    tour: str | os.PathLike[str] | None = None,
    replace: bool = False,
) -> Ingested:
    """Add the frames in a folder to a dataset, each with its camera and its site.

    Numbered frames are joined to views by the manifest of the `tour` folder. A file named after a view is that view's
    frame, and outranks a numbered one. A later recording takes the place of an earlier one; only with `replace` does
    it take the place of one with another camera.
    """
    planned, root = read_plan(plan), Path(frames)
    views = {view.view_id.casefold(): view for view in planned.views}
    files = _image_files(root, Path(output))
    found: dict[str, Frame] = {}
    repeats, missing_parts = 0, []
    if numbered := [file for file in files if file.stem.casefold() not in views]:
        ids = {view.view_id for view in planned.views}
        manifest = read_manifest(Path(tour)) if tour else _find_manifest(Path(plan), root, ids)
        joined = join_frames(numbered, root, manifest)
        pairs = {v.view_id.casefold(): (v, f) for j in joined for v, f in zip(j.part.views, j.frames, strict=True)}
        found = {key: (_as_toured(views[key], v, Path(plan)), f) for key, (v, f) in pairs.items() if key in views}
        if removed := [view.view_id for key, (view, _) in pairs.items() if key not in views]:
            log.warning(f"Left out {len(removed):,} frame(s) whose views are not in {plan}: {_some(removed)}.")
        repeats = sum(part.dropped_repeat for part in joined)
        missing_parts = sorted({part.name for part in manifest.parts} - {done.part.name for done in joined})
    for file in sorted(set(files) - set(numbered), key=lambda file: (file.stat().st_mtime, file)):
        found[file.stem.casefold()] = (views[file.stem.casefold()], file)
    if not found:
        raise InputError(f"No frame in {root} is of a view in {plan}. Is that the plan that was toured?")

    if is_dataset(Path(output)):
        _require_same_sizes(Path(output), found.values(), replace=replace)
    recorder = partial(
        Recorder, output, dem, source="google-earth", sites=planned.sites, credit=CREDIT, licence=LICENCE
    )
    first, fates = recorder(replacing=replace), Counter[str]()
    pending = {view.view_id for view in first.pending([view for view, _ in found.values()])}
    again, images = _recorded_again(first.root, [frame for frame in found.values() if frame[0].view_id not in pending])
    images += _record(first, [frame for frame in found.values() if frame[0].view_id in pending], fates)
    if again:
        images += _record(recorder(replacing=True), again, fates)
    return Ingested(
        dataset=first.root,
        added=fates["added"],
        replaced=fates["replaced"],
        recaptured=fates["recaptured"],
        unchanged=len(found) - fates["added"] - fates["replaced"] - fates["recaptured"],
        repeats_dropped=repeats,
        flagged={flag: sorted(i.view.view_id for i in images if i.view and flag in i.flags) for flag in FLAGS},
        missing_views=len(views) - len(found),
        missing_parts=missing_parts,
    )
