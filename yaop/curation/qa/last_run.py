"""Cache the latest findings of each kind, so that the App can show them and `decide` can fix them later."""

import hashlib
import os
from collections.abc import Collection, Iterable
from pathlib import Path

import msgspec
import numpy as np

from yaop import atomic
from yaop.cache import cache_folder
from yaop.curation.label_boxes import by_image, corners_of
from yaop.curation.qa.findings import Finding, Kind, label_key
from yaop.curation.qa.scope import Scope
from yaop.curation.qa.stored_decisions import with_verdicts
from yaop.dataset.site_labels import SAME_IOU
from yaop.dataset.store import Dataset
from yaop.geometry.box_math import iou

_Stored = list[tuple[Finding, str]]


def _path(dataset: Dataset) -> Path:
    return cache_folder("qa-1") / f"{hashlib.sha256(os.fsencode(dataset.root.resolve())).hexdigest()}.json"


def _states(dataset: Dataset, findings: list[Finding]) -> list[str]:
    """Return a hash of the current images and labels of each finding."""
    images = dataset.images.where(dataset.images.has("name", {name for each in findings for name in each.images}))
    labels = dataset.labels.where(dataset.labels.has("id", {label for each in findings for label in each.labels}))
    state: dict[object, object] = {image.name: (image.split, image.pixels) for image in images}
    state |= {label.id: (label_key(label), label.state, label.outline, label.outline_state) for label in labels}
    return [
        hashlib.sha256(msgspec.json.encode([state.get(key) for key in (*each.images, *each.labels)])).hexdigest()
        for each in findings
    ]


def _without_drawn(dataset: Dataset, findings: Iterable[Finding]) -> list[Finding]:
    """Drop the findings whose suggested box has been drawn since the run."""
    labels, images = by_image(Scope(dataset, dataset.images).labels), dataset.images.by_id
    drawn = {images[image].name: list(map(corners_of, own)) for image, own in labels.items()}
    return [
        each
        for each in findings
        if not (each.remedy == "add" and each.suggestion and each.suggestion.image in drawn)
        or iou(np.array(drawn[each.suggestion.image]), np.array(each.suggestion.xyxy)).max() < SAME_IOU
    ]


def remember_run(dataset: Dataset, findings: list[Finding], kinds: Collection[Kind], images: set[str]) -> None:
    """Keep the findings of a run that looked for these kinds in the images with these names.

    Earlier findings of other kinds or in other images stay. Dismissed findings are kept too.
    """
    unchecked = [
        each
        for each in last_findings(dataset, dismissed=True) or ()
        if each.kind not in kinds or (each.images and images.isdisjoint(each.images))
    ]
    findings = sorted([*findings, *unchecked], key=lambda each: -each.priority)
    stored: _Stored = list(zip(findings, _states(dataset, findings), strict=True))
    atomic.write_bytes(_path(dataset), msgspec.json.encode(stored))


def last_findings(dataset: Dataset, *, dismissed: bool = False) -> list[Finding] | None:
    """Return the latest findings, except those whose images or labels have changed. Return None if QA never ran."""
    try:
        stored = msgspec.json.decode(_path(dataset).read_bytes(), type=_Stored)
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    now = _states(dataset, [finding for finding, _ in stored])
    unchanged = (finding for (finding, then), state in zip(stored, now, strict=True) if then == state)
    findings = with_verdicts(_without_drawn(dataset, unchanged), dataset.decisions)
    return [finding for finding in findings if dismissed or finding.verdict != "dismissed"]
