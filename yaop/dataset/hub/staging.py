"""Building a release's files in a folder. Nothing here talks to the Hub."""

import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import msgspec

from yaop import atomic
from yaop.dataset.blobs import blob_name, blob_path, put_blob
from yaop.dataset.editing import table_bytes
from yaop.dataset.hub.card import Contents, card_text
from yaop.dataset.hub.holding import Secret, anonymous, held_apart
from yaop.dataset.hub.privacy import (
    PixelChoice,
    is_licence,
    is_licensed,
    metadata_text,
    observer_pattern,
    require_no_observer,
)
from yaop.dataset.hub.release import (
    RELEASE_PATH,
    BoardLink,
    Release,
    attributes_of,
    file_digest,
    stored_as,
    without_local_fields,
)
from yaop.dataset.store import ROW_TYPES, Dataset
from yaop.dataset.truth import truth_of
from yaop.errors import CheckError
from yaop.formats.hub.writing import Placed, write_shards
from yaop.formats.pictures import encode, read_pixels
from yaop.records.rows import Image


@dataclass(frozen=True)
class Terms:
    """What the keeper asked of a release."""

    repo: str
    tag: str
    hold: bool
    pixels: PixelChoice
    observers: bool
    licence: str | None
    credit: str | None
    board: BoardLink | None


@dataclass(frozen=True)
class Staged:
    """A release that is ready to upload."""

    release: Release
    contents: Contents
    secret: Secret | None


def stage(dataset: Dataset, terms: Terms, folder: Path) -> Staged:
    """Write the release of a dataset into an empty folder. The same dataset and terms give the same bytes."""
    tables = without_local_fields({name: getattr(dataset, name) for name in ROW_TYPES}, observers=terms.observers)
    secret, tables = held_apart(dataset, tables) if terms.hold else (None, tables)
    held = [image for image in secret.images if image.reviewed] if secret else []
    observers = None if terms.observers else observer_pattern(dataset.visits)
    if observers:
        require_no_observer(tables, observers, dataset)

    chosen = [*tables["images"], *held]
    reasons = {image.id: reason for image in chosen if (reason := _why_withheld(dataset, image, terms))}
    files = {image.id: blob_path(dataset.root, str(image.pixels)) for image in chosen if image.id not in reasons}
    with atomic.scratch_folder(folder.parent) as work:
        cleaned = [image.id for image in held if image.id in files and metadata_text(files[image.id])]
        named = [
            image.id
            for image in tables["images"]
            if observers and image.id in files and observers.search(metadata_text(files[image.id]))
        ]
        for image_id in cleaned + named:
            files[image_id] = blob_path(work, put_blob(work, encode(read_pixels(files[image_id]), ".png"), ".png"))
        tables["images"] = tables["images"].upsert(
            anonymous(image, files[image.id].name if image.id in files else None) for image in held
        )
        public = stored_as(work, tables)
        kinds = {image.id: Placed.of(image).kind for image in held}
        placed = [Placed(one, kinds[one.id], "test") if one.id in kinds else Placed.of(one) for one in public.images]
        configurations = write_shards(truth_of(public), placed, lambda image: _read(files.get(image.id)), folder)

        for name, table in tables.items():
            if len(table):
                atomic.write_bytes(folder / "yaop" / f"{name}.parquet", table_bytes(table))
        photos = {photo for visit in public.visits for photo in visit.photos}
        for photo in photos:
            (folder / "yaop" / "photos").mkdir(exist_ok=True)
            shutil.copyfile(blob_path(dataset.root, photo), folder / "yaop" / "photos" / photo)
        release = Release(
            version=dataset.hash,
            content=public.hash,
            tag=terms.tag,
            held="test" if secret else None,
            held_kinds=kinds,
            observers=any(visit.salt for visit in public.visits),
            unlicensed_pixels=any(not is_licensed(image, terms.licence) for image in chosen if image.id in files),
            cleaned={image_id: files[image_id].name for image_id in named},
            board=terms.board,
            files={path.relative_to(folder).as_posix(): file_digest(path) for path in files_in(folder)},
        )
        contents = Contents(
            images=len(chosen),
            with_pixels=len(files),
            pixels_withheld=dict(sorted(Counter(reasons.values()).items())),
            held=len(held),
            left_out=len(dataset.images) - len(chosen),
            cleaned=len(cleaned + named),
            photos=len(photos),
            site_attributes=sorted({key for site in public.sites for key in attributes_of(site.attributes)}),
        )
        atomic.write_bytes(folder / RELEASE_PATH, msgspec.json.format(msgspec.json.encode(release)))
        card = card_text(public, release, contents, configurations, terms.repo, terms.licence, terms.credit)
        atomic.write_text(folder / "README.md", card)
    return Staged(release, contents, secret)


def files_in(folder: Path) -> list[Path]:
    """Every file below a folder, in one order on every system."""
    return sorted((path for path in folder.rglob("*") if path.is_file()), key=Path.as_posix)


def _why_withheld(dataset: Dataset, image: Image, terms: Terms) -> str | None:
    if terms.pixels == "none":
        return "by choice"
    if terms.pixels == "licensed" and not is_licensed(image, terms.licence):
        if image.source == "google-earth":
            return "from Google Earth"
        return "under terms not known to be open" if is_licence(image.licence) else "of unknown licence"
    return None if image.pixels and blob_path(dataset.root, image.pixels).exists() else "not at hand"


def _read(path: Path | None) -> bytes | None:
    if path is None:
        return None
    if blob_name(data := path.read_bytes(), path.suffix) != path.name:
        raise CheckError(f"{path} has been changed or damaged. `yaop dataset check` lists all such files.")
    return data
