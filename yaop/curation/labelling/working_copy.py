"""A dataset's working copy in FiftyOne, and the sync between the two."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import fiftyone as fo
from bson import ObjectId
from filelock import FileLock
from msgspec import json
from msgspec.structs import replace
from pymongo import DeleteOne, InsertOne, UpdateOne, WriteConcern

from yaop import atomic
from yaop.curation.labelling.documents import (
    BASE_FIELD,
    LABEL_LISTS,
    OUTLINE_FIELD,
    SAMPLE_FACTS,
    Document,
    base_of,
    editable_of,
    fields_of,
    is_click,
    labels_in,
    shows_lines,
)
from yaop.curation.labelling.edit_merging import Conflict, Edit, merge
from yaop.curation.labelling.fiftyone_internals import collection_of, new_sample_fields
from yaop.curation.labelling.left_behind import own_work
from yaop.curation.labelling.media import media_files
from yaop.curation.labelling.proposal_model import propose_waiting, waiting_path
from yaop.curation.labelling.reviewing import warn_of_unreviewed
from yaop.curation.labelling.schema import declare_fields, declare_lines, is_styled, update_schemas_and_views
from yaop.curation.labelling.snapshots import CONFLICT, Snapshot, is_grouped, snapshots_of
from yaop.curation.qa.last_run import last_findings
from yaop.curation.working_folder import working_folder
from yaop.dataset.editing import edit_dataset
from yaop.dataset.store import Dataset, open_dataset
from yaop.errors import InputError, counted
from yaop.progress import log

_FOLDER_KEY = "yaop_folder"
"""The entry of the FiftyOne dataset's `info` that holds the path of the yaop dataset."""
_OWNER_KEY = "yaop_owner"
_REMOVED_TAG = CONFLICT + "this image left the dataset"
_READ_FIELDS = (BASE_FIELD, *LABEL_LISTS, "reviewed", "tags", "last_modified_at")
"""A sync reads only these fields, because the user's own may be large."""
_LOADED = {BASE_FIELD: {"$type": "string"}}
"""A MongoDB filter for the samples that yaop loaded. Those that the user added in FiftyOne have no base."""

_Write = InsertOne[Document] | UpdateOne | DeleteOne


@dataclass(frozen=True)
class Synced:
    """What one sync did."""

    edited: int
    """The number of images whose edits in the App were merged into the dataset."""
    loaded: int
    """The number of samples that were written to the App."""
    conflicts: list[Conflict]


@dataclass(frozen=True)
class Click:
    """A polyline of one point, with which the user points at a landslide. `x` and `y` are fractions of the image."""

    key: str
    image: Snapshot
    x: float
    y: float
    category: str | None


@dataclass
class _Sample(Edit):
    document: Document
    waiting: bool = False
    """Whether it holds edits of an image that the dataset no longer has."""


def _sample_of(document: Document) -> _Sample:
    base = base_of(document)
    return _Sample(base, editable_of(document, base), document)


def folder_of(samples: fo.Dataset | None) -> Path | None:
    """Return the folder of the yaop dataset that this FiftyOne dataset is the working copy of, or None."""
    folder = None if samples is None else samples.info.get(_FOLDER_KEY)
    return None if folder is None else Path(folder)


def _name_and_owner(root: Path) -> tuple[str, str]:
    """Return the working copy's name and this user's random owner id.

    People who share a database may have different datasets at the same path, so each copy records its owner.
    """
    name, path = working_folder(root).name, working_folder(root) / "owner.txt"
    if not path.exists():
        atomic.write_text(path, secrets.token_hex(4))
    owner = path.read_text(encoding="utf-8")
    if fo.dataset_exists(f"{name}-{owner}"):
        return f"{name}-{owner}", owner
    if fo.dataset_exists(name) and fo.load_dataset(name, reload=True).info.get(_OWNER_KEY, owner) != owner:
        log.warning(f'the working copy "{name}" belongs to another user or cache, so a separate one is made for you.')
        return f"{name}-{owner}", owner
    return name, owner


def _retire(samples: fo.Dataset) -> None:
    """Delete a copy that is being replaced, or rename it if it holds work that a sync does not save."""
    if samples.info.pop(_FOLDER_KEY, None) is None or not own_work(
        samples, collection_of(samples).find({}, _READ_FIELDS)
    ):
        samples.delete()
        return
    samples.save()
    samples.name = f"{samples.name}-{datetime.now():%Y%m%d-%H%M%S}"
    log.warning(
        "the images are grouped differently now, so the working copy is made again. Your own fields, samples and "
        f'label tags are kept in the FiftyOne dataset "{samples.name}".'
    )


@dataclass(eq=False)
class WorkingCopy:
    """The FiftyOne dataset `samples`, which mirrors the yaop dataset at `root`. Use it inside `fiftyone_database`."""

    root: Path
    samples: fo.Dataset
    _boxes_edited: set[int] = field(default_factory=set, init=False)
    """The ids of the images whose boxes were edited since the last warning about unreviewed images."""

    @staticmethod
    def open(root: Path) -> "tuple[WorkingCopy, Synced]":
        """Find or make the copy of the dataset in this resolved folder, and sync it."""
        name, owner = _name_and_owner(root)
        grouped, recovered = is_grouped(open_dataset(root)), Synced(0, 0, [])
        if fo.dataset_exists(name):
            copy = WorkingCopy(root, fo.load_dataset(name, reload=True))
            # The folder is recorded last, so a copy without it was never finished and holds no edits.
            if folder_of(copy.samples) is not None:
                copy.samples.info[_OWNER_KEY] = owner
                copy.samples.save()
                recovered = copy.sync()
                if bool(copy.samples.group_field) == grouped or recovered.conflicts:
                    return copy, recovered
            _retire(copy.samples)
        samples = fo.Dataset(name, persistent=True)
        declare_fields(samples, grouped=grouped)
        samples.info.update({_OWNER_KEY: owner, _FOLDER_KEY: str(root)})
        samples.save()
        copy = WorkingCopy(root, samples)
        return copy, Synced(recovered.edited, copy.sync().loaded, [])

    def snapshots(self, sample_ids: Sequence[str]) -> list[Snapshot]:
        """Return the snapshots of these samples, with their editable part as it is now in the App."""
        wanted = {"_id": {"$in": [ObjectId(key) for key in sample_ids]}} | _LOADED
        documents = collection_of(self.samples).find(wanted, _READ_FIELDS)
        return [replace(sample.base, editable=sample.ours) for sample in map(_sample_of, documents)]

    def clicks(self, sample_ids: Sequence[str]) -> list[Click]:
        """Return the single points that the user has put in these samples."""
        wanted = {"_id": {"$in": [ObjectId(key) for key in sample_ids]}} | _LOADED
        return [
            Click(
                str(polyline["_id"]),
                base_of(document),
                polyline["points"][0][0][0],
                polyline["points"][0][0][1],
                polyline.get("label"),
            )
            for document in collection_of(self.samples).find(wanted, _READ_FIELDS)
            for polyline in filter(is_click, labels_in(document, OUTLINE_FIELD))
        ]

    def remove_click(self, click: Click) -> None:
        """Remove a single point that has served its purpose."""
        key, path = ObjectId(click.key), f"{OUTLINE_FIELD}.polylines"
        self._store([UpdateOne({f"{path}._id": key}, {"$pull": {path: {"_id": key}}})])

    def as_if_synced(self) -> tuple[Dataset, dict[str, int]]:
        """Return the dataset with the App's edits in its tables, and each outline's label by key. Nothing is stored."""
        dataset = open_dataset(self.root)
        samples = list(map(_sample_of, collection_of(self.samples).find(_LOADED, _READ_FIELDS)))
        merge(dataset, [sample for sample in samples if sample.ours != sample.base.editable])
        return dataset, {key: label for sample in samples for key, label in sample.base.outline_owners.items()}

    def sync(self, *, final: bool = True) -> Synced:
        """Merge the App's edits into the dataset, then write the samples that differ from it.

        Only the final sync of an action warns of work that stays behind and of edited images that are not reviewed,
        since the action may settle those.
        """
        with FileLock(working_folder(self.root) / "sync.lock"):
            self._restore_fields()
            documents = list(collection_of(self.samples).find({}, _READ_FIELDS))
            samples = [_sample_of(document) for document in documents if document.get(BASE_FIELD)]
            edited = [sample for sample in samples if sample.ours != sample.base.editable]
            conflicts = self._merge(edited) if edited else []
            for conflict in conflicts:
                log.warning(f"conflict in {conflict.image}: {conflict.message}.")
            for sample in edited:
                for note in sample.notes:
                    log.warning(f"{sample.base.name}: {note}.")
            if final and (left := own_work(self.samples, documents)):
                log.warning(f"this stays in the App's working copy, and is not in the dataset: {'; '.join(left)}.")
            if final and self._boxes_edited:
                warn_of_unreviewed(open_dataset(self.root), self._boxes_edited)
                self._boxes_edited.clear()
            if final and waiting_path(self.root).exists():
                self._take_proposals()
            return Synced(len(edited), self._write(samples), conflicts)

    def _take_proposals(self) -> None:
        """Propose a finished training's predictions. The user's decisions on the earlier ones are merged by now."""
        try:
            done = propose_waiting(self.root)
        except InputError as error:
            log.warning(f"the trained model's proposals were not loaded: {error} Train again.")
        else:
            boxes, outlines = counted(done.boxes, "box", "boxes"), counted(done.outlines, "outline")
            log.warning(f'the model in {done.model} proposes {boxes} and {outlines}. See the saved view "label next".')

    def _store(self, writes: Sequence[_Write]) -> None:
        # The write waits for the journal, because on Windows the database is killed instead of being asked to stop.
        collection_of(self.samples).with_options(write_concern=WriteConcern(j=True)).bulk_write(writes)

    def _restore_fields(self) -> None:
        """Restore a field that was renamed or deleted. Otherwise the merge would empty it in every image."""
        self.samples.reload()
        declare_lines(self.samples)
        if lost := [name for name in ("labels", "reviewed", OUTLINE_FIELD) if not self.samples.has_field(name)]:
            # A copy from an older yaop never had outlines.
            if lost != [OUTLINE_FIELD] or is_styled(self.samples, OUTLINE_FIELD):
                log.warning(f'the field "{lost[0]}" was renamed or deleted. It is put back as it was at the last sync.')
            for document in collection_of(self.samples).find(_LOADED, [BASE_FIELD]):
                fields = fields_of(base_of(document), {}, grouped=False)
                collection_of(self.samples).update_one(document, {"$set": {name: fields[name] for name in lost}})
        # The App cannot save a sample that has an undeclared field, such as one that an older yaop did not know.
        if lost or not all(map(self.samples.has_field, [*SAMPLE_FACTS, *LABEL_LISTS, "location"])):
            declare_fields(self.samples, grouped=bool(self.samples.group_field))
            self.samples.reload()

    def _merge(self, edited: Sequence[_Sample]) -> list[Conflict]:
        """Merge the edits, and update the samples' bases at once, so that a later failure cannot leave them stale."""
        with edit_dataset(self.root) as dataset:
            conflicts = merge(dataset, edited)
        writes = []
        for sample in edited:
            editable, update = sample.ours, {}
            if (editable.boxes, editable.outlines) != (sample.base.editable.boxes, sample.base.editable.outlines):
                self._boxes_edited.add(sample.base.image_id)
            if sample.base.image_id not in dataset.images.by_id:
                # The base gets the tag too. So the tag is not seen as an edit, and disappears when the image is back.
                editable = replace(sample.base.editable, tags=tuple({*sample.base.editable.tags, _REMOVED_TAG}))
                update = {"$addToSet": {"tags": _REMOVED_TAG}}
                sample.waiting = True
            sample.base = replace(sample.base, editable=editable)
            update["$set"] = {BASE_FIELD: json.encode(sample.base).decode()}
            writes.append(UpdateOne({"_id": sample.document["_id"]}, update))
        self._store(writes)
        return conflicts

    def _write(self, samples: Sequence[_Sample]) -> int:
        """Add, update or delete the samples that differ from the dataset. Return how many were added or updated."""
        dataset = open_dataset(self.root)
        files = media_files(dataset, working_folder(self.root) / "previews")
        loaded_before = (replace(sample.base, editable=sample.ours) for sample in samples)
        snapshots = snapshots_of(dataset, files, last_findings(dataset) or (), loaded_before)
        update_schemas_and_views(self.samples, dataset, snapshots)

        now, grouped = datetime.now(UTC), bool(self.samples.group_field)
        missing, loaded = {snapshot.image_id: snapshot for snapshot in snapshots}, 0
        writes: list[_Write] = []
        for sample in samples:
            snapshot = missing.pop(sample.base.image_id, None)
            if sample.waiting or (snapshot == sample.base and shows_lines(sample.document, sample.base)):
                continue
            # An edit that the App saves during the sync makes this filter miss, and so waits for the next sync.
            untouched = {name: sample.document[name] for name in ("_id", "last_modified_at")}
            if snapshot is None:
                writes.append(DeleteOne(untouched))
            else:
                fields = fields_of(snapshot, sample.document, grouped=grouped)
                writes.append(UpdateOne(untouched, {"$set": fields | {"last_modified_at": now}}))
                loaded += 1
        for snapshot in missing.values():
            writes.append(InsertOne(fields_of(snapshot, {}, grouped=grouped) | new_sample_fields(self.samples, now)))
        if writes:
            self._store(writes)
            self.samples.reload()
        return loaded + len(missing)
