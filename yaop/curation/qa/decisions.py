"""Store people's decisions about findings in the dataset, and fix the labels when they ask for it."""

import os
from collections.abc import Iterable
from typing import Literal

import numpy as np
import shapely
from msgspec.structs import replace

from yaop.curation.label_boxes import corners_of, shape_fields
from yaop.curation.qa.findings import Finding, Kind, Suggestion, Verdict, kind_of
from yaop.curation.qa.last_run import last_findings
from yaop.curation.qa.shape_checks import fits_box
from yaop.curation.undoing import undoable_edit
from yaop.dataset.editing import edit_dataset
from yaop.dataset.store import Dataset
from yaop.errors import InputError
from yaop.geometry.mending import mend_outline
from yaop.progress import log
from yaop.records.class_names import find_classes
from yaop.records.outline_column import outline_wkb
from yaop.records.rows import Decision, Image, Label, LabelOrigin, stable_id

_ORIGINS: dict[Kind, LabelOrigin] = {
    "missing_label": "model",
    "views_disagree": "projected",
    "unlabelled_site": "projected",
    "disagreement": "imported",
}
"""The origin of a label that a fix adds, for each kind of finding."""


def _has_true_outline(label: Label) -> bool:
    return label.outline is not None and label.outline_state is None


def _with_suggested_outline(label: Label, suggestion: Suggestion) -> Label:
    state: Literal["proposed"] | None = "proposed" if suggestion.estimate else None
    outline = outline_wkb(shapely.from_wkt(suggestion.outline or ""))
    return replace(label, outline=outline, outline_state=state, outlined_by=suggestion.outlined_by)


def _with_fitting_outline(label: Label, finding: Finding, suggestion: Suggestion, image: Image) -> Label:
    """Return a label whose box was just replaced, with an outline that belongs to the new box or with none."""
    if label.outline is None or label.outline_state == "dismissed":
        return _with_suggested_outline(label, suggestion) if suggestion.outline else label
    shape = mend_outline(shapely.from_wkb(label.outline), image.name, (image.width_px, image.height_px)).outline
    fits = shape is not None and bool(fits_box(np.array(shape.bounds), np.array(corners_of(label))))
    if shape is not None and fits and not (finding.kind == "disagreement" and suggestion.outline):
        return replace(label, outline=outline_wkb(shape))
    if suggestion.outline and not (suggestion.estimate and _has_true_outline(label)):
        return _with_suggested_outline(label, suggestion)
    # It stays in the table, as a dismissed box does.
    log.warning(f'an outline in "{image.name}" was dismissed, because it does not fit the corrected box.')
    return replace(label, outline_state="dismissed")


def _fixed_labels(dataset: Dataset, finding: Finding) -> list[Label]:
    """Return the labels that a finding's fix adds or changes."""
    suggestion, labels = finding.suggestion, [dataset.labels.by_id[label_id] for label_id in finding.labels]
    if suggestion is None:
        kept, old = labels[0], labels[-1]
        dismissed = replace(old, state="dismissed")
        if finding.kind == "doubled_box" and _has_true_outline(old) and not _has_true_outline(kept):
            return [dismissed, replace(kept, outline=old.outline, outline_state=None, outlined_by=old.outlined_by)]
        return [dismissed]
    fields = shape_fields(suggestion.xyxy)
    (fields["category_id"],) = find_classes([suggestion.category], dataset.categories)
    (image,) = dataset.images.where(dataset.images.has("name", [suggestion.image]))
    if finding.remedy == "replace":
        # Someone has now chosen this box, so no later projection may put the old one back.
        origin = "drawn" if labels[-1].origin == "projected" else labels[-1].origin
        label = replace(labels[-1], **fields, origin=origin, state="accepted")
    else:
        label_id = stable_id("finding", finding.id)
        label = Label(id=label_id, image_id=image.id, **fields, site_id=finding.site, origin=_ORIGINS[finding.kind])
    return [_with_fitting_outline(label, finding, suggestion, image)]


def _apply_fixes(dataset: Dataset, ids: list[str]) -> None:
    current = {finding.id: finding for finding in last_findings(dataset, dismissed=True) or ()}
    fixed: dict[int, Label] = {}
    for found in ids:
        if found not in current:
            raise InputError(
                f'"{found}" is not in the last run on {dataset}, or has changed since. Run `yaop qa` again.'
            )
        if current[found].remedy is None:
            raise InputError(f'"{found}" has no fix that yaop can make. Accept it, and correct it yourself.')
        if any(fixed.setdefault(label.id, label) != label for label in _fixed_labels(dataset, current[found])):
            raise InputError(f'"{found}" and another of these findings would change the same label. Choose one.')
    dataset.labels = dataset.labels.upsert(fixed.values())


def decide(
    folder: str | os.PathLike[str],
    findings: str | Iterable[str],
    verdict: Verdict | None,
    *,
    reason: str | None = None,
    fix: bool = False,
) -> list[str]:
    """Accept or dismiss findings by id, and return the ids. A verdict of None takes the decisions back.

    Labels change only with `fix`, which applies the remedies of findings that the checks last listed.
    """
    if verdict not in ("accepted", "dismissed", None) or (fix and verdict != "accepted"):
        raise InputError('a finding is "accepted" or "dismissed", and only an accepted one can be fixed.')
    if verdict is None and reason is not None:
        raise InputError("a decision that is taken back keeps no reason. Leave out --reason.")
    ids = list(dict.fromkeys(text.strip().lower() for text in ([findings] if isinstance(findings, str) else findings)))
    with undoable_edit(folder, "Fix a finding") if fix else edit_dataset(folder) as dataset:
        if verdict is not None:
            rows = [Decision(id=found, kind=kind_of(found), verdict=verdict, reason=reason) for found in ids]
            if fix:
                _apply_fixes(dataset, ids)
            dataset.decisions = dataset.decisions.upsert(rows)
        elif unknown := [found for found in ids if found not in dataset.decisions.by_id]:
            raise InputError(f'{dataset} has no decision on "{unknown[0]}". `yaop qa --dismissed` lists findings.')
        else:
            dataset.decisions = dataset.decisions.without(ids)
    return ids
