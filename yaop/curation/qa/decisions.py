"""Store people's decisions about findings in the dataset, and fix the labels when they ask for it."""

import os
from collections.abc import Iterable

from msgspec.structs import replace

from yaop.curation.label_boxes import shape_fields
from yaop.curation.qa.findings import Finding, Kind, Verdict, kind_of
from yaop.curation.qa.last_run import last_findings
from yaop.curation.undoing import undoable_edit
from yaop.dataset.editing import edit_dataset
from yaop.dataset.store import Dataset
from yaop.errors import InputError
from yaop.records.class_names import find_classes
from yaop.records.rows import Decision, Label, LabelOrigin, stable_id

_ORIGINS: dict[Kind, LabelOrigin] = {
    "missing_label": "model",
    "views_disagree": "projected",
    "unlabelled_site": "projected",
    "disagreement": "imported",
}
"""The origin of a label that a fix adds, for each kind of finding."""


def _fixed_label(dataset: Dataset, finding: Finding) -> Label:
    if finding.suggestion is None:
        return replace(dataset.labels.by_id[finding.labels[-1]], state="dismissed")
    fields = shape_fields(finding.suggestion.xyxy)
    (fields["category_id"],) = find_classes([finding.suggestion.category], dataset.categories)
    if finding.remedy == "replace":
        old = dataset.labels.by_id[finding.labels[-1]]
        # Someone has now chosen this box, so no later projection may put the old one back.
        origin = "drawn" if old.origin == "projected" else old.origin
        return replace(old, **fields, origin=origin)
    (image,) = dataset.images.where(dataset.images.has("name", [finding.suggestion.image]))
    label_id = stable_id("finding", finding.id)
    return Label(id=label_id, image_id=image.id, **fields, site_id=finding.site, origin=_ORIGINS[finding.kind])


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
        label = _fixed_label(dataset, current[found])
        if fixed.setdefault(label.id, label) != label:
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
