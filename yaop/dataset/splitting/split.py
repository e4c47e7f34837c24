"""Splitting a dataset so that no ground is seen in two splits."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from yaop.arrays import Floats, Ints
from yaop.dataset.splitting.areas import by_areas
from yaop.dataset.splitting.balance import IMAGES, LABELS, contents_of, summed
from yaop.dataset.splitting.groups import Grouping, describe_leaks, editing_with_links, record_groups
from yaop.dataset.splitting.links import SPLITS, UNPLACED, leaks_of, split_codes
from yaop.dataset.splitting.placing import Problem, place
from yaop.dataset.splitting.ratios import shares_of
from yaop.dataset.splitting.units import components, split_names, units_of
from yaop.dataset.store import Dataset
from yaop.errors import CheckError, InputError
from yaop.progress import log


@dataclass(frozen=True)
class Splitting(Grouping):
    """What `split_dataset` did."""

    splits: dict[str, int]
    """Images in each split."""
    labels: dict[str, int]
    placed: int
    """Images that had no split and now have one."""
    moved: int
    """Images that changed or lost their split, which takes `resplit`."""
    dropped: list[str]
    """Images left in no split. They stay in the dataset."""
    dropped_labels: int
    dropped_sites: list[str]
    """Sites that no image of any split shows."""


def _require_filled(dataset: Dataset, problem: Problem, splits: Ints, wanted: Floats) -> None:
    loads = problem.loads(splits)
    empty = [name for name, load, share in zip(SPLITS, loads, wanted, strict=True) if share and not load[IMAGES]]
    if not empty:
        return
    sizes = np.bincount(components(problem.units.graph), problem.contents[:, IMAGES])
    raise InputError(
        f"{dataset} cannot be split: {' and '.join(empty)} would be empty. Its {len(dataset.images)} images form "
        f"{len(sizes)} group(s) of shared ground, the largest with {sizes.max():.0f}."
    )


def split_dataset(
    folder: str | os.PathLike[str],
    *,
    ratios: str | Sequence[float] = "8:1:1",
    seed: int = 0,
    resplit: bool = False,
    keep_leaks: bool = False,
    buffer_m: float = 10.0,
    block_m: float | None = None,
) -> Splitting:
    """Give a split to every image that has none, or with `resplit` to all of them, and record the overlap groups."""
    shares = shares_of(ratios)
    with editing_with_links(folder) as (dataset, links):
        before = split_codes(dataset.images)
        if resplit:
            dataset.images = dataset.images.with_column("split", [None] * len(before))
        elif not keep_leaks and (leaks := leaks_of(dataset.images, links)):
            raise CheckError(f"the splits that {dataset} already has leak: {describe_leaks(leaks)}")
        units = units_of(dataset.images, links, buffer_m)
        contents = summed(contents_of(dataset), units.of_image, len(units))
        problem = Problem(units, contents, *by_areas(units, dataset.areas, buffer_m), shares, block_m)
        splits = place(problem, seed)
        _require_filled(dataset, problem, splits, shares)
        after = splits[units.of_image]
        dataset.images = dataset.images.with_column("split", split_names(after))
        grouping = record_groups(dataset, units, splits, links)
    loads = problem.loads(splits)
    dropped = dataset.images.where(after == UNPLACED)
    lost = dataset.labels.has("image_id", dropped.column("id"))
    sites = dataset.labels.column("site_id")
    if len(dropped):
        log.warning(f"{len(dropped)} image(s) are in no split.")
    return Splitting(
        **vars(grouping),
        splits={name: int(load[IMAGES]) for name, load in zip(SPLITS, loads, strict=True)},
        labels={name: int(load[LABELS]) for name, load in zip(SPLITS, loads, strict=True)},
        placed=int(((before == UNPLACED) & (after != UNPLACED)).sum()),
        moved=int(((before != UNPLACED) & (after != before)).sum()),
        dropped=sorted(dropped.column("name")),
        dropped_labels=int(lost.sum()),
        dropped_sites=sorted(set(sites[lost]) - set(sites[~lost]) - {None}),
    )
