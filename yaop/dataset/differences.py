"""`yaop dataset diff`: choosing two states of a dataset and reporting how they differ."""

import os

from yaop.dataset.manifest import Manifest, find_version
from yaop.dataset.row_changes import Diff, diff_between
from yaop.dataset.store import Dataset, DatasetRef, open_dataset, split_ref
from yaop.pages.report_path import report_path


def _two_states(old: DatasetRef, new: DatasetRef | None) -> tuple[Dataset, Dataset]:
    first = open_dataset(old)
    if isinstance(new, str) and first.version and not split_ref(new)[0].exists():
        return first, Dataset(first.root, first.manifest, find_version(first.root, first.manifest, new))
    if new is not None:
        return first, open_dataset(new)
    if first.version is not None:
        return first, Dataset(first.root, first.manifest)
    if first.manifest.head is None:
        return Dataset(first.root, Manifest()), first
    return Dataset(first.root, first.manifest, find_version(first.root, first.manifest, "latest")), first


def diff(old: DatasetRef, new: DatasetRef | None = None, *, report: str | os.PathLike[str] | None = None) -> Diff:
    """Compare two states of a dataset.

    Without `new`, `FOLDER@VERSION` is compared with the working state, and `FOLDER` with its last commit. If `old` is a
    version, `new` may be just the tag or hash of another version. `report` names an HTML page to write, which shows the
    changed boxes and outlines.
    """
    page, (before, after) = report_path(report), _two_states(old, new)
    result = diff_between(before, after)
    if page:
        from yaop.dataset.diff_page import write_diff_page

        write_diff_page(result, before, after, page)
    return result
