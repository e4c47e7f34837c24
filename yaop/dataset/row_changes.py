"""Comparing the tables of two states of a dataset, row by row."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from yaop.dataset.diff_wording import describe_fields
from yaop.dataset.store import ROW_TYPES, Dataset
from yaop.dataset.stored_outlines import outline_states
from yaop.records.table import Table

Kind = Literal["added", "removed", "changed"]
OutlineEvent = Literal["removed", "dismissed", "redrawn", "accepted", "added", "proposed"]


@dataclass(frozen=True, slots=True)
class Change:
    """One row that was added, removed or changed."""

    kind: Kind
    id: int | str
    name: str
    fields: dict[str, tuple[Any, Any]]
    """For a changed row, the old and new value of each field that differs."""
    named: dict[str, tuple[str | None, str | None]]
    """For each of those fields that holds the id of a class or a site, the old and new name."""
    outline: tuple[OutlineEvent, ...] = ()
    """For a label, what happened to its outline."""

    def describe(self) -> str:
        """Return the row's name and its changed fields on one line."""
        details = describe_fields(self.fields | self.named, self.outline)
        return f"{self.name} ({details})" if details else self.name


def by_kind(changes: list[Change]) -> dict[Kind, list[Change]]:
    """Group changes by kind. Removals come first, since they are the ones that a reader must not miss."""
    kinds: tuple[Kind, ...] = ("removed", "changed", "added")
    return {kind: own for kind in kinds if (own := [change for change in changes if change.kind == kind])}


def outline_counts(changes: Iterable[Change]) -> dict[OutlineEvent, int]:
    """Count what happened to the outlines of some labels."""
    counts = Counter(event for change in changes for event in change.outline)
    return {event: counts[event] for event in get_args(OutlineEvent) if counts[event]}


@dataclass(frozen=True)
class Diff:
    """Every difference that affects the hash. An image that only changed its split is listed only in `splits`."""

    old: str
    new: str
    images: list[Change]
    labels: list[Change]
    sites: list[Change]
    visits: list[Change]
    splits: list[Change]
    categories: list[Change]
    decisions: list[Change]
    areas: list[Change]
    terrains: list[Change]
    rules: list[Change]
    outlines: dict[OutlineEvent, int]
    """How many of the changes in `labels` added, proposed, accepted, redrew, dismissed or removed an outline."""

    def sections(self) -> dict[str, list[Change]]:
        """Return the lists of changes that are not empty, by name."""
        return {name: changes for name, changes in vars(self).items() if isinstance(changes, list) and changes}


def _label_names(dataset: Dataset, labels: Table[Any]) -> list[str]:
    images = dataset.images.arrow
    names = images["name"].take(pc.index_in(labels.arrow["image_id"], images["id"])).to_pylist()
    columns = (labels.column(field).tolist() for field in ("category_id", "x1", "y1", "x2", "y2", "state", "origin"))
    return [
        f"{name}: {'unmapped ground' if origin == 'unmapped' else dataset.categories.by_id[category].name}"
        + f" at {x1:.0f},{y1:.0f},{x2:.0f},{y2:.0f}"
        + ("" if state == "accepted" else f", {state}")
        for name, category, x1, y1, x2, y2, state, origin in zip(names, *columns, strict=True)
    ]


def _visit_names(dataset: Dataset, visits: Table[Any]) -> list[str]:
    return [
        f"{dataset.sites.by_id[visit.site_id].name}: {visit.status} on {visit.date}"
        + (f", {visit.reason}" if visit.reason else "")
        for visit in visits
    ]


def _decision_names(_: Dataset, decisions: Table[Any]) -> list[str]:
    return [f"{one.id}: {one.verdict}" + (f", {one.reason}" if one.reason else "") for one in decisions]


def _area_names(_: Dataset, areas: Table[Any]) -> list[str]:
    return [f"{area.role} area {area.id}" for area in areas]


def _plain_names(_: Dataset, table: Table[Any]) -> list[str]:
    return list(table.column("name" if "name" in table.arrow.column_names else "id"))


_NAMES: dict[str, Callable[[Dataset, Table[Any]], list[str]]] = {
    "labels": _label_names,
    "visits": _visit_names,
    "decisions": _decision_names,
    "areas": _area_names,
    "rules": lambda _, rules: [f"{rule.id} rule {rule.value}" for rule in rules],
}


def _differing_rows(old: pa.ChunkedArray, new: pa.ChunkedArray) -> list[int]:
    if old.equals(new):
        return []
    if pa.types.is_nested(old.type):
        return [row for row, (a, b) in enumerate(zip(old.to_pylist(), new.to_pylist(), strict=True)) if a != b]
    unequal = pc.coalesce(pc.not_equal(old, new), pc.xor(old.is_null(), new.is_null()))
    return list(np.flatnonzero(unequal.to_numpy()).tolist())


def _readable(value: object) -> object:
    if isinstance(value, bytes):
        import shapely

        return shapely.to_wkt(shapely.from_wkb(value), rounding_precision=7)
    return value


def _named(fields: dict[str, tuple[Any, Any]], before: Dataset, after: Dataset) -> dict[str, tuple[Any, Any]]:
    """Return the names behind the ids of classes and sites in these fields. Namesakes are told apart by their ids."""
    named = {}
    for field, table in (("category_id", "categories"), ("site_id", "sites")):
        if field in fields:
            ids = zip((before, after), fields[field], strict=True)
            old, new = (None if key is None else dataset.as_stored(table).by_id[key].name for dataset, key in ids)
            named[field] = (old, new) if old != new else (f"{old} ({fields[field][0]})", f"{new} ({fields[field][1]})")
    return named


def _changes(name: str, before: Dataset, after: Dataset) -> Iterator[Change]:
    def as_changes(
        kind: Kind, dataset: Dataset, table: Table[Any], fields: list[Any] | None = None
    ) -> Iterator[Change]:
        rows = zip(table.column("id").tolist(), _NAMES.get(name, _plain_names)(dataset, table), strict=True)
        for index, (key, text) in enumerate(rows):
            own = fields[index] if fields else {}
            yield Change(kind, key, text, own, _named(own, before, after))

    old, new = before.as_stored(name), after.as_stored(name)
    stays, was_there = old.has("id", new.column("id")), new.has("id", old.column("id"))
    yield from as_changes("added", after, new.where(~was_there))
    yield from as_changes("removed", before, old.where(~stays))
    # Both tables are sorted by id, so the rows that they share line up.
    old, new = old.where(stays), new.where(was_there)
    fields: dict[int, dict[str, tuple[Any, Any]]] = {}
    for field in new.arrow.column_names:
        if field not in new.row_type.UNHASHED and (rows := _differing_rows(old.arrow[field], new.arrow[field])):
            values = (map(_readable, table.arrow[field].take(rows).to_pylist()) for table in (old, new))
            for row, was, now in zip(rows, *values, strict=True):
                fields.setdefault(row, {})[field] = (was, now)
    changed = new.where(np.isin(np.arange(len(new)), list(fields)))
    yield from as_changes("changed", after, changed, [fields[row] for row in sorted(fields)])


def _outline_events(old: OutlineEvent | None, new: OutlineEvent | None, *, reshaped: bool) -> tuple[OutlineEvent, ...]:
    """Say what happened to an outline, given its states. A state of None means that there is no outline."""
    if new is None:
        return ("removed",) if old else ()
    if old is None:
        return ("added" if new == "accepted" else new,)
    redrawn: tuple[OutlineEvent, ...] = ("redrawn",) if reshaped else ()
    return redrawn if new == old else (*redrawn, new)


def _with_outline_events(changes: list[Change], before: Dataset, after: Dataset) -> list[Change]:
    tables = [dataset.as_stored("labels") for dataset in (before, after)] if changes else []
    if all(labels.arrow["outline"].null_count == len(labels) for labels in tables):
        return changes
    old, new = (dict(zip(one.column("id").tolist(), outline_states(one), strict=True)) for one in tables)
    return [
        replace(one, outline=_outline_events(old.get(one.id), new.get(one.id), reshaped="outline" in one.fields))
        for one in changes
    ]


def diff_between(before: Dataset, after: Dataset) -> Diff:
    """Return the differences between two open datasets. Tables that have the same digest are not read."""
    sections: dict[str, list[Change]] = {}
    for name in ROW_TYPES:
        old, new = (getattr(dataset.stored.get(name), "digest", None) for dataset in (before, after))
        sections[name] = [] if old == new else sorted(_changes(name, before, after), key=lambda c: (c.kind, c.name))
    images = sections["images"]
    splits = [Change(c.kind, c.id, c.name, {"split": c.fields.pop("split")}, {}) for c in images if "split" in c.fields]
    sections["images"] = [change for change in images if change.fields or change.kind != "changed"]
    sections["labels"] = _with_outline_events(sections["labels"], before, after)
    return Diff(before.hash, after.hash, splits=splits, outlines=outline_counts(sections["labels"]), **sections)
