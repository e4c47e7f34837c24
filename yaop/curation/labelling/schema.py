"""Set up the App: the samples' fields, the label schema, the saved views and the colours."""

from collections.abc import Sequence
from typing import Any, get_args

import fiftyone as fo

from yaop.curation.dataset_predictions import DEFAULT_CLASS
from yaop.curation.labelling.documents import (
    BASE_FIELD,
    BOX_FACTS,
    LINE_FIELDS,
    OUTLINE_FACTS,
    OUTLINE_FIELD,
    REJECTED_FIELD,
    SAMPLE_FACTS,
    UNMAPPED_FIELD,
)
from yaop.curation.labelling.snapshots import CONFLICT, MAIN_SLICE, AppBox, Snapshot, object_id, site_choices
from yaop.curation.qa.findings import KINDS
from yaop.dataset.store import Dataset
from yaop.records.rows import LabelState, Material, Movement, Sign

_FIELD_TYPES: dict[object, dict[str, type]] = {
    **{kind: {"ftype": fo.StringField} for kind in (str, str | None)},
    float: {"ftype": fo.FloatField},
    int: {"ftype": fo.IntField},
    bool: {"ftype": fo.BooleanField},
    tuple[str, ...]: {"ftype": fo.ListField, "subfield": fo.StringField},
}
"""The arguments of `add_sample_field` for each Python type."""
_LABEL_FIELDS = {
    "labels": fo.Detections,
    OUTLINE_FIELD: fo.Polylines,
    "findings": fo.Classifications,
    "finding_boxes": fo.Detections,
    "location": fo.GeoLocation,
}
_LINE_STYLES = {
    UNMAPPED_FIELD: ("#a8a8a8", "Ground that nobody mapped. It counts neither as landslide nor as background"),
    REJECTED_FIELD: ("#ff3030", "A cross on each box whose site was rejected in the field"),
}
"""The colour and the description of each field of lines."""
_SCHEMA_DIGEST_KEY = "yaop_offer"
"""The entry of the FiftyOne dataset's `info` that tells whether the schemas and saved views are up to date."""
_VIEWS_VERSION = 4
"""Raise this when you add or change a saved view, so that existing working copies get it."""
_OLD_PROPOSALS = "Images with boxes to accept or dismiss"
"""The description of the view of proposals in a working copy from before outlines. That view would miss them."""
_MAX_RADIO_CHOICES = 5
"""With more classes than this, the App offers them in a dropdown."""
_MAX_DROPDOWN_CHOICES = 1000
"""With more values than this, such as the sites of a large inventory, the user types the value."""


def is_styled(samples: fo.Dataset, field: str) -> bool:
    """Return whether the App has colours for a field. They stay when the field is deleted."""
    scheme = samples.app_config.color_scheme
    return bool(scheme) and any(setting["path"] == field for setting in scheme.fields or ())


def declare_lines(samples: fo.Dataset) -> None:
    """Add the fields of lines, with their colours, if the FiftyOne dataset lacks them."""
    for name, (colour, about) in _LINE_STYLES.items():
        if not samples.has_field(name):
            # If the field were read-only, the App's Annotate tab would never load.
            samples.add_sample_field(name, fo.EmbeddedDocumentField, fo.Polylines, description=about)
        scheme = samples.app_config.color_scheme
        if scheme and not is_styled(samples, name):
            setting = {"path": name, "valueColors": [{"value": LINE_FIELDS[name], "color": colour}]}
            scheme.fields = [*(scheme.fields or ()), setting]
            samples.save()


def declare_fields(samples: fo.Dataset, *, grouped: bool) -> None:
    """Give a FiftyOne dataset its fields, sidebar and colours."""
    if grouped:
        samples.add_group_field("group", default=MAIN_SLICE)
        samples.add_group_slice(MAIN_SLICE, "image")
    else:
        samples.media_type = "image"
    for name, label_type in _LABEL_FIELDS.items():
        samples.add_sample_field(name, fo.EmbeddedDocumentField, label_type)
    samples.add_sample_field("reviewed", fo.BooleanField, description="Whether every landslide has its box")
    samples.add_sample_field(BASE_FIELD, fo.StringField, read_only=True, description="The image at the last sync")
    for name, kind in SAMPLE_FACTS.items():
        samples.add_sample_field(name, **_FIELD_TYPES[kind], read_only=True)
    inner = {f"labels.detections.{name}": kind for name, kind in (BOX_FACTS | AppBox.__annotations__).items()}
    inner |= {f"{OUTLINE_FIELD}.polylines.{name}": str for name in ("state", *OUTLINE_FACTS)}
    inner |= {f"findings.classifications.{name}": str for name in ("finding", "message", "verdict")}
    for path, kind in (inner | {"finding_boxes.detections.message": str}).items():
        if not samples.has_field(path):
            samples.add_sample_field(path, **_FIELD_TYPES[kind])

    sidebar = {
        "tags": ["tags", "_label_tags"],
        "labels": ["labels", OUTLINE_FIELD, *LINE_FIELDS, "findings", "finding_boxes"],
        "site": ["site_name", "status", "reason", "site"],
        "image": ["name", "reviewed", "split", "source", "kind", "heading", "tilt", "qa_rank", "teaching_rank"],
        "metadata": [f"metadata.{name}" for name in ("width", "height", "size_bytes", "mime_type", "num_channels")],
        "primitives": ["id", "location", "filepath", "created_at", "last_modified_at", BASE_FIELD],
    }
    samples.app_config.sidebar_groups = [
        fo.SidebarGroupDocument(name=name, paths=paths, expanded=name in ("labels", "site", "image"))
        for name, paths in sidebar.items()
    ]
    states = {"accepted": "#00e0ff", "proposed": "#ffb000", "dismissed": "#808080"}
    colours = [{"value": state, "color": colour} for state, colour in states.items()]
    samples.app_config.color_scheme = fo.ColorScheme(
        color_by="value",
        opacity=1.0,
        fields=[
            *(
                {"path": path, "colorByAttribute": "state", "valueColors": colours}
                for path in ("labels", OUTLINE_FIELD)
            ),
            # The App's own choice of colours would make some of these look like accepted labels.
            {"path": "finding_boxes", "valueColors": [{"value": kind, "color": "#ff4fd8"} for kind in KINDS]},
        ],
    )
    samples.info.pop(_SCHEMA_DIGEST_KEY, None)
    declare_lines(samples)
    samples.save()


def _choice(name: str, values: Sequence[str]) -> dict[str, Any]:
    if not 0 < len(values) <= _MAX_DROPDOWN_CHOICES:
        return {"name": name, "type": "str", "component": "text"}
    return {"name": name, "type": "str", "component": "dropdown", "values": list(values)}


def _label_schemas(dataset: Dataset) -> dict[str, Any]:
    classes = [category.name for category in dataset.categories] or [DEFAULT_CLASS]
    state = _choice("state", get_args(LabelState)) | {"component": "radio", "default": "accepted"}
    attributes = [
        state,
        {"name": "signs", "type": "list<str>", "component": "checkboxes", "values": list(get_args(Sign))},
        _choice("material", get_args(Material)),
        _choice("movement", get_args(Movement)),
        _choice("site_name", list(site_choices(dataset))),
        {"name": "crowd", "type": "bool", "component": "checkbox"},
        *({"name": name, "type": "str", "component": "text", "read_only": True} for name in ("status", "origin")),
    ]
    class_choice = {"component": "radio" if len(classes) <= _MAX_RADIO_CHOICES else "dropdown", "classes": classes}
    return {
        "labels": {"type": "detections", **class_choice, "default": classes[0], "attributes": attributes},
        OUTLINE_FIELD: {
            "type": "polylines",
            **class_choice,
            "attributes": [
                state,
                {"name": "outlined_by", "type": "str", "component": "text", "read_only": True},
                {"name": "closed", "type": "bool", "component": "checkbox", "default": True},
            ],
        },
        "reviewed": {"type": "bool", "component": "toggle"},
        UNMAPPED_FIELD: {"type": "polylines", "component": "text", "read_only": True, "attributes": []},
    }


def _views(samples: fo.Dataset, kinds: Sequence[str]) -> dict[str, tuple[Any, str]]:
    """Return each saved view with its description, by name."""
    images = samples.select_group_slices() if samples.group_field else samples.view()
    field = fo.ViewField

    def having(value: str, attribute: str) -> Any:
        return field("labels.detections").filter(field(attribute) == value).length() > 0

    views = {
        status: (images.match((field("status") == status) | having(status, "status")), f"Images of {status} sites")
        for status in ("unverified", "rejected")
    }
    views["unlabelled"] = images.match(field("reviewed") != True), "Images that are not reviewed yet"  # noqa: E712
    begun = views["unlabelled"][0].match(having("accepted", "state"))
    views["half done"] = begun, "Images that have accepted boxes but are not reviewed yet"
    proposed = field(f"{OUTLINE_FIELD}.polylines").filter(field("state") == "proposed").length() > 0
    views["proposals"] = images.match(having("proposed", "state") | proposed), "Boxes and outlines to accept or dismiss"
    views["label next"] = (
        views["unlabelled"][0].exists("teaching_rank").sort_by("teaching_rank"),
        'Unreviewed images, first those that would teach the model of "Train and propose" most',
    )
    conflicted = field("tags").filter(field().starts_with(CONFLICT)).length() > 0
    views["conflicts"] = images.match(conflicted), "Images that were changed both here and in the dataset"
    ranked = images.exists("qa_rank").sort_by("qa_rank")
    views["QA findings"] = ranked, "Images with open findings, the most urgent first"
    for kind in kinds:
        views[f"QA: {kind}"] = ranked.filter_labels("findings", field("label") == kind), "One kind of finding"
    return views


def update_schemas_and_views(samples: fo.Dataset, dataset: Dataset, snapshots: Sequence[Snapshot]) -> None:
    """Bring the slices, label schema and saved views up to date with the dataset, leaving the user's own alone."""
    slices = sorted({snapshot.group[1] for snapshot in snapshots if snapshot.group}) if samples.group_field else []
    kinds = sorted({finding.kind for snapshot in snapshots for finding in snapshot.findings})
    schemas = _label_schemas(dataset)
    digest = object_id(slices, kinds, schemas, _VIEWS_VERSION)
    if samples.info.get(_SCHEMA_DIGEST_KEY) == digest:
        return
    for name in slices:
        samples.add_group_slice(name, "image")
    samples.set_label_schemas(samples.label_schemas | schemas)
    samples.activate_label_schemas([name for name in schemas if name not in samples.active_label_schemas])
    views, saved = _views(samples, kinds), samples.list_saved_views()
    # The view of a kind of finding is kept when it empties. The App fails if the view that it shows is deleted.
    for name, (view, description) in views.items():
        if name not in saved:
            samples.save_view(name, view, description=description)
        elif samples.get_saved_view_info(name)["description"] == _OLD_PROPOSALS:
            samples.save_view(name, view, description=description, overwrite=True)
    samples.info[_SCHEMA_DIGEST_KEY] = digest
    samples.save()
