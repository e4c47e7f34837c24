"""Building the files of a release in a folder. Nothing here contacts the Hub."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from yaop import atomic
from yaop.dataset.blobs import blob_name, blob_path, put_blob
from yaop.dataset.editing import table_bytes
from yaop.dataset.held_ground import HeldGround
from yaop.dataset.observers import Observers
from yaop.dataset.releases.card import Contents, card_text
from yaop.dataset.releases.copies import clean_copies
from yaop.dataset.releases.held_ids import held_ids
from yaop.dataset.releases.holding import anonymous, held_apart
from yaop.dataset.releases.licences import forbids_changes, is_licence, is_licensed
from yaop.dataset.releases.metadata import without_metadata
from yaop.dataset.releases.privacy import require_no_observer
from yaop.dataset.releases.release import (
    RELEASE_PATH,
    Release,
    Terms,
    attributes_of,
    file_digest,
    stored_as,
    without_local_fields,
)
from yaop.dataset.store import Dataset
from yaop.dataset.truth_selection import truth_of
from yaop.errors import CheckError
from yaop.formats.hub_layout.shard_writing import ShardImage, write_shards
from yaop.progress import track
from yaop.records.rows import Image


@dataclass(frozen=True)
class Staged:
    """A release that is ready to upload."""

    release: Release
    contents: Contents
    held_ground: HeldGround | None
    digests: frozenset[str]
    """The SHA-256 of each image file that the release includes."""
    sites: frozenset[str]
    """The ids of the sites that the release includes."""


class _CleanFiles:
    """Finds the file to publish for each blob: the stored one, or a copy of it without metadata."""

    def __init__(self, dataset: Dataset, work: Path) -> None:
        self._root, self._work, self._copies = dataset.root, work, clean_copies(dataset)

    def stored(self, blob: str | None) -> Path | None:
        """Return the original file, or else the copy that came with a pulled dataset, or None if neither exists."""
        paths = (blob_path(self._root, name) for name in (blob, self._copies.get(blob or "")) if name)
        return next((path for path in paths if path.exists()), None)

    def clean(self, blob: str | None) -> Path:
        """Return a file that has the blob's pixels and no metadata. The blob must be `stored`."""
        path = self.stored(blob)
        assert path is not None
        if blob_name(data := path.read_bytes(), path.suffix) != path.name:
            raise CheckError(f"{path} has been changed or damaged. `yaop dataset check` lists all such files.")
        clean, suffix = without_metadata(data, path)
        return path if clean == data else blob_path(self._work, put_blob(self._work, clean, suffix))


def stage(dataset: Dataset, terms: Terms, folder: Path) -> Staged:
    """Write the release of a dataset into an empty folder. The same dataset and terms give the same bytes."""
    tables = without_local_fields(dataset.tables(), observers=terms.observers)
    held_ground, tables = held_apart(dataset, tables) if terms.hold else (None, tables)
    held = [image for image in held_ground.images if image.reviewed] if held_ground else []
    observers = Observers.of(dataset.visits)
    if not terms.observers:
        require_no_observer(tables, observers, dataset)

    shown = tables["images"].rows
    chosen = [*shown, *held]
    with atomic.scratch_folder(folder.parent) as work:
        store = _CleanFiles(dataset, work)
        labels = tables["labels"]
        greyed = set(labels.where(labels.has("origin", ["unmapped"])).column("image_id").tolist())
        reasons = {one.id: why for one in chosen if (why := _why_withheld(store, one, terms, one.id in greyed))}
        sent = [image for image in chosen if image.id not in reasons]
        files = {image.id: store.clean(image.pixels) for image in track(sent, "Removing metadata")}
        blobs = {image_id: path.name for image_id, path in files.items()}
        cleaned = {image.id: blobs[image.id] for image in sent if blobs[image.id] != image.pixels}
        ids = held_ids(dataset) if held else {}
        tables["images"] = tables["images"].upsert(anonymous(one, ids[one.id], blobs.get(one.id)) for one in held)
        files |= {ids[image.id]: files.pop(image.id) for image in held if image.id in files}
        # The list is sorted by held id, because the order of the own ids would help in guessing the names.
        kinds = dict(sorted((ids[image.id], ShardImage.of(image).kind) for image in held))

        public = stored_as(work, tables)
        truth = truth_of(public)
        # A view that is known only where findings were decided stays unlabelled. The tables keep the decisions.
        truth = truth.where(truth.images.has("id", public.images.column("id")[public.images.column("reviewed")]))
        truth = replace(truth, reasons={site: observers.public_reason(text) for site, text in truth.reasons.items()})
        placed = [
            ShardImage(one, kinds[one.id], "test") if one.id in kinds else ShardImage.of(one) for one in public.images
        ]
        configurations = write_shards(truth, placed, lambda image: files.get(image.id), folder)
        for name, table in tables.items():
            if len(table):
                atomic.write_bytes(folder / "yaop" / f"{name}.parquet", table_bytes(table))
        named = sorted({photo for visit in public.visits for photo in visit.photos})
        photos = {photo: store.clean(photo) for photo in named if store.stored(photo)}
        for path in photos.values():
            atomic.write_bytes(folder / "yaop" / "photos" / path.name, path.read_bytes())

        release = Release(
            version=dataset.hash,
            content=public.hash,
            tag=terms.tag,
            held="test" if held_ground else None,
            held_kinds=kinds,
            observers=any(visit.salt for visit in public.visits),
            unlicensed_pixels=any(not is_licensed(image, terms.licence) for image in sent),
            cleaned={image.id: cleaned[image.id] for image in shown if image.id in cleaned},
            cleaned_photos={photo: path.name for photo, path in photos.items() if path.name != photo},
            board=terms.board,
            files={path.relative_to(folder).as_posix(): file_digest(path) for path in files_in(folder)},
        )
        visit_reasons = {visit.reason for visit in public.visits if visit.reason}
        contents = Contents(
            images=len(chosen),
            with_pixels=len(files),
            pixels_withheld=dict(sorted(Counter(reasons.values()).items())),
            held=len(held),
            left_out=len(dataset.images) - len(chosen),
            cleaned=len(cleaned) + len(release.cleaned_photos),
            photos=len(photos),
            site_attributes=sorted({key for site in public.sites for key in attributes_of(site.attributes)}),
            free_reasons=sorted(text for text in visit_reasons if observers.public_reason(text) != text),
        )
        atomic.write_bytes(folder / RELEASE_PATH, msgspec.json.format(msgspec.json.encode(release)))
        card = card_text(public, truth, release, contents, configurations, terms)
        atomic.write_text(folder / "README.md", card)
    if held_ground:
        held_ground = replace(held_ground, copies=frozenset(blobs[image.id] for image in held if image.id in blobs))
    digests = frozenset(path.stem for path in files.values())
    return Staged(release, contents, held_ground, digests, frozenset(tables["sites"].column("id")))


def files_in(folder: Path) -> list[Path]:
    """Return every file below a folder, in the same order on every system."""
    return sorted((path for path in folder.rglob("*") if path.is_file()), key=Path.as_posix)


def _why_withheld(store: _CleanFiles, image: Image, terms: Terms, greyed: bool) -> str | None:
    if terms.pixels == "none":
        return "by choice"
    if terms.pixels == "licensed" and not is_licensed(image, terms.licence):
        if image.source == "google-earth":
            return "from Google Earth"
        return "under terms not known to be open" if is_licence(image.licence) else "of unknown licence"
    if terms.pixels == "licensed" and greyed and forbids_changes(image.licence):
        return "under terms that forbid greying their unmapped ground"
    return None if store.stored(image.pixels) else "not at hand"
