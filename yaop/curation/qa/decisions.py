"""Keeping what people decided about findings with the dataset."""

import os
from collections.abc import Iterable

from yaop.curation.qa.findings import Verdict, kind_of
from yaop.dataset.editing import edit_dataset
from yaop.errors import InputError
from yaop.records.rows import Decision


def decision(finding: str, verdict: Verdict, reason: str | None = None) -> Decision:
    """The row that records a verdict on the finding of this id."""
    if verdict not in ("accepted", "dismissed"):
        raise InputError(f'"{verdict}" is not a verdict. A finding is "accepted" or "dismissed".')
    return Decision(id=finding, kind=kind_of(finding), verdict=verdict, reason=reason)


def decide(
    folder: str | os.PathLike[str], findings: str | Iterable[str], verdict: Verdict | None, *, reason: str | None = None
) -> list[str]:
    """Accept or dismiss findings by id, or with None take the decisions back. No label changes. Returns the ids."""
    ids = list(dict.fromkeys(text.strip().lower() for text in ([findings] if isinstance(findings, str) else findings)))
    with edit_dataset(folder) as dataset:
        if verdict is not None:
            dataset.decisions = dataset.decisions.upsert(decision(finding, verdict, reason) for finding in ids)
        elif unknown := [finding for finding in ids if finding not in dataset.decisions.by_id]:
            raise InputError(f'{dataset} has no decision on "{unknown[0]}". `yaop qa --dismissed` lists findings.')
        else:
            dataset.decisions = dataset.decisions.without(ids)
    return ids
