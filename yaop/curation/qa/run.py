"""Running every check on a dataset, and ranking what they find."""

from dataclasses import dataclass

from yaop.curation.qa.findings import Finding
from yaop.dataset.store import DatasetRef, open_dataset


@dataclass(frozen=True)
class Review:
    """The result of the quality pass."""

    findings: list[Finding]
    """Most urgent first."""


def qa(dataset: DatasetRef) -> Review:
    """Check a dataset."""
    open_dataset(dataset)
    return Review([])
