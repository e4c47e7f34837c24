"""A dataset's working copy in FiftyOne, and keeping the two in step."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import fiftyone as fo
from bson import ObjectId
from filelock import FileLock
from msgspec.structs import replace
from pymongo import DeleteOne, InsertOne, UpdateOne

from yaop.curation.labelling.cards import CONFLICT, Card, cards_of, is_grouped, label_id
from yaop.curation.labelling.documents import BASE_FIELD, Document, base_of, card_text, content_of, fields_of
from yaop.curation.labelling.media import media_files
from yaop.curation.labelling.merging import Conflict, Edit, merge
from yaop.curation.labelling.schema import declare_fields, update_offer
from yaop.curation.labelling.workplace import workplace
from yaop.curation.qa.last_run import last_findings
from yaop.dataset.editing import edit_dataset
from yaop.dataset.store import open_dataset
from yaop.progress import log

_FOLDER_KEY = "yaop_folder"
_LEFT = CONFLICT + "this image left the dataset"
_READ_FIELDS = (BASE_FIELD, "labels", "reviewed", "tags", "last_modified_at")


@dataclass(frozen=True)
class Synced:
    """What one sync did."""

    edited: int
    """Images whose edits in the App were merged into the dataset."""
    loaded: int
    """Samples that were written to the App."""
    conflicts: list[Conflict]


@dataclass(frozen=True)
class _Sample:
    document: Document
    edit: Edit

    @property
    def edited(self) -> bool:
        return self.edit.ours != self.edit.base.content


def folder_of(samples: fo.Dataset | None) -> Path | None:
    """The dataset that a FiftyOne dataset is the working copy of, if any."""
    folder = None if samples is None else samples.info.get(_FOLDER_KEY)
    return None if folder is None else Path(folder)


class WorkingCopy:
    """Use it inside `fiftyone_database`."""

    def __init__(self, root: Path, samples: fo.Dataset) -> None:
        self.root = root
        self.samples = samples

    @staticmethod
    def open(root: Path) -> "tuple[WorkingCopy, Synced]":
        """Find or make the copy of the dataset in this resolved folder, and sync it."""
        name, grouped, recovered = workplace(root).name, is_grouped(open_dataset(root)), Synced(0, 0, [])
        if fo.dataset_exists(name):
            copy = WorkingCopy(root, fo.load_dataset(name, reload=True))
            # The folder is noted last, so a copy without it was never finished and holds no edits.
            if folder_of(copy.samples) is not None:
                recovered = copy.sync()
                if bool(copy.samples.group_field) == grouped or recovered.conflicts:
                    return copy, recovered
            copy.samples.delete()
        samples = fo.Dataset(name, persistent=True)
        declare_fields(samples, grouped=grouped)
        samples.info[_FOLDER_KEY] = str(root)
        samples.save()
        copy = WorkingCopy(root, samples)
        return copy, Synced(recovered.edited, copy.sync().loaded, [])

    def cards(self, sample_ids: Sequence[str]) -> list[Card]:
        """The cards of these samples, with their content as it is now in the App."""
        wanted = {"_id": {"$in": [ObjectId(key) for key in sample_ids]}, BASE_FIELD: {"$type": "string"}}
        documents = self.samples._sample_collection.find(wanted, _READ_FIELDS)
        return [replace(base_of(document), content=content_of(document)) for document in documents]

    def sync(self) -> Synced:
        """Merge the App's edits into the dataset, then write the samples that differ from it."""
        with FileLock(workplace(self.root) / "sync.lock"):
            samples = self._read()
            edits, conflicts = [sample.edit for sample in samples if sample.edited], []
            if edits:
                with edit_dataset(self.root) as dataset:
                    conflicts = merge(dataset, edits)
            for conflict in conflicts:
                log.warning(f"conflict in {conflict.image}: {conflict.message}.")
            return Synced(len(edits), self._write(samples), conflicts)

    def _read(self) -> list[_Sample]:
        documents = list(self.samples._sample_collection.find({}, _READ_FIELDS))
        ours = [document for document in documents if document.get(BASE_FIELD)]
        if len(ours) < len(documents):
            log.warning(
                f"{len(documents) - len(ours)} samples that were added in FiftyOne are not synced. "
                "Add images with `yaop dataset import`."
            )
        return [_Sample(document, Edit(base_of(document), content_of(document))) for document in ours]

    def _write(self, samples: Sequence[_Sample]) -> int:
        dataset = open_dataset(self.root)
        files = media_files(dataset, workplace(self.root) / "previews")
        # A box keeps the key that the App gave it, since an open editor goes on using that.
        keys = {label_id(s.edit.base.image_id, key): key for s in samples for key in s.edit.ours.boxes}
        cards = cards_of(dataset, files, last_findings(dataset) or (), keys)
        self.samples.reload()
        update_offer(self.samples, dataset, cards)

        now, grouped = datetime.now(UTC), bool(self.samples.group_field)
        missing, loaded = {card.image_id: card for card in cards}, 0
        writes: list[InsertOne[Document] | UpdateOne | DeleteOne] = []
        for sample in samples:
            document, base = sample.document, sample.edit.base
            this = {"_id": document["_id"]}
            # An edit that the App saves during the sync makes this filter miss, and so waits for the next sync.
            untouched = this | {"last_modified_at": document["last_modified_at"]}
            if sample.edited and base.image_id not in dataset.images.by_id:
                # The base gets the tag too, so that it is no edit, and goes when the image is back.
                tagged = replace(base, content=replace(base.content, tags=tuple({*base.content.tags, _LEFT})))
                writes.append(UpdateOne(this, {"$addToSet": {"tags": _LEFT}, "$set": {BASE_FIELD: card_text(tagged)}}))
                continue
            if sample.edited:
                merged = card_text(replace(base, content=sample.edit.ours))
                writes.append(UpdateOne(this, {"$set": {BASE_FIELD: merged}}))
            if (card := missing.pop(base.image_id, None)) is None:
                writes.append(DeleteOne(untouched))
            elif sample.edited or card != base:
                fields = fields_of(card, document, grouped=grouped)
                writes.append(UpdateOne(untouched, {"$set": fields | {"last_modified_at": now}}))
                loaded += 1
        new = {"_media_type": "image", "_dataset_id": self.samples._doc.id, "created_at": now, "last_modified_at": now}
        writes += [
            InsertOne(fields_of(card, {}, grouped=grouped) | new | {"_rand": random.random()})
            for card in missing.values()
        ]
        if writes:
            self.samples._sample_collection.bulk_write(writes)
            self.samples.reload()
        return loaded + len(missing)
