"""The operator that turns a box or a click into an outline, and proposes it in the other views of its ground."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from msgspec.structs import replace

from yaop.curation.dataset_predictions import DEFAULT_CLASS
from yaop.curation.label_boxes import shape_fields
from yaop.curation.labelling.forms import Form, count_differences, place_text
from yaop.curation.labelling.on_screen import Screen
from yaop.curation.labelling.operator_base import Action, FormOperator
from yaop.curation.labelling.outline_proposals import outline_at, outline_label_in
from yaop.curation.labelling.site_editing import Outlined, outline_site_in
from yaop.curation.labelling.site_operators import sites_at_hand
from yaop.curation.labelling.snapshots import label_id, shown_outline
from yaop.curation.labelling.working_copy import Click
from yaop.curation.rule_notes import warn_of_unchosen_rule
from yaop.curation.undoing import undoable_edit
from yaop.dataset.site_labels import ELLIPSE
from yaop.dataset.store import Dataset
from yaop.dataset.truth_rule import truth_rule
from yaop.errors import InputError, counted, has_extra
from yaop.records.class_names import find_classes, with_classes
from yaop.records.outline_column import outline_wkb
from yaop.records.rows import Label


def _label_at(dataset: Dataset, click: Click) -> int:
    """Add the assistant's outline at a click as a proposal, and return the new label's id."""
    image = dataset.images.by_id[click.image.image_id]
    outline, model = outline_at(dataset, image, [(click.x * image.width_px, click.y * image.height_px)])
    name = click.category or next((category.name for category in dataset.categories), DEFAULT_CLASS)
    dataset.categories = with_classes(dataset.categories, [name])
    label = Label(
        id=label_id(image.id, click.key),
        image_id=image.id,
        category_id=cast("int", find_classes([name], dataset.categories)[0]),
        **shape_fields(outline.bounds),
        origin="model",
        state="proposed",
        outline=outline_wkb(outline),
        outline_state="proposed",
        outlined_by=model,
    )
    dataset.labels = dataset.labels.upsert([label])
    return label.id


@dataclass(frozen=True)
class _Outlining:
    """The answers to the form."""

    subject: Click | int
    """A click, or the id of a label."""
    assisted: bool
    site: Mapping[str, Any] | None
    """The options of `outline_site_in`, or None to leave the outline in its own image."""

    def apply(self, dataset: Dataset) -> Outlined | None:
        """Change the tables of an open dataset."""
        key = _label_at(dataset, self.subject) if isinstance(self.subject, Click) else self.subject
        if self.assisted:
            outline_label_in(dataset, key)
        if self.site is None:
            return None
        images = dataset.images
        outlined = outline_site_in(dataset, key, **self.site)
        if isinstance(self.subject, Click):
            # Outlining a site accepts its box, but nobody has seen the box that a click gives.
            dataset.labels = dataset.labels.upsert([replace(dataset.labels.by_id[key], state="proposed")])
            dataset.images = images
        return outlined


def _subjects(screen: Screen) -> dict[str, tuple[Click | Label, str]]:
    """Return the clicks and labels at hand, each with its description. The likeliest one is first."""
    if not (images := {image.image_id: image for image in screen.snapshots_at_hand}):
        raise InputError("Open or select an image first.")
    dataset, shown = screen.dataset, list(images)
    found: list[tuple[tuple[int, ...], str, Click | Label, str]] = []
    for click in screen.copy.clicks(screen.at_hand().values("id")):
        text = place_text(click.image, "point", click.x, click.y)
        found.append(((click.key not in screen.selected, -1), click.key, click, text))
    for label in dataset.labels.where(dataset.labels.has("image_id", images)):
        if label.state != "dismissed" and label.origin != "unmapped":
            image, site = images[label.image_id], dataset.sites.by_id.get(label.site_id)
            x, y = (label.x1 + label.x2) / 2 / image.width_px, (label.y1 + label.y2) / 2 / image.height_px
            text = place_text(image, f"{label.state} box", x, y) + (f"; {site.name}" if site else "")
            # A label that the user has just drawn or edited is likelier than an old one, even in another view.
            is_old = label == dataset.as_stored("labels").by_id.get(label.id)
            order = is_old, shown.index(image.image_id), label.origin != "drawn", label.state != "accepted"
            found.append(((label.id not in screen.selected_labels, *order), str(label.id), label, text))
    return {key: (subject, text) for _, key, subject, text in sorted(found, key=lambda each: each[0])}


def _ask_assistant(form: Form, label: Label, *, posed: bool) -> bool:
    """Return whether the assistant is to outline a label. The user chooses only if there is another way."""
    outlined, assistant = shown_outline(label) is not None, "the assistant (SAM 2.1), as a proposal"
    if not posed:
        return True
    if (outlined and label.outlined_by is None) or not has_extra("models"):
        return not outlined
    if outlined and label.outlined_by != ELLIPSE:
        return (
            form.choose("again", "Outline", {"keep": "the one that it has", "new": f"a new one from {assistant}"})
            == "new"
        )
    choices = {"assistant": f"from {assistant}", "ellipse": "the ellipse in the box, which is only an estimate"}
    return form.choose("shape", "Outline", choices) == "assistant"


def _ask_site(screen: Screen, form: Form) -> dict[str, Any] | None:
    choices = {"own": "the site at this place, or a new one if there is none", "new": "a new site"}
    choices |= {"none": "no site: outline it in this image only"}
    choices |= {f"site:{key}": f"{name}, which moves here" for key, name in sites_at_hand(screen).items()}
    kind, _, site = form.choose("site", "It outlines", choices).partition(":")
    if kind == "none":
        return None
    if kind == "new":
        return {"new": True, "name": form.text("name", "Name of the new site")}
    return {"site": site or None, "overwrite": form.tick("overwrite", "Replace the site's outline, even a finer one")}


def _effects(outlined: Outlined | None) -> str:
    if outlined is None:
        return "the outline is proposed in this image only."
    parts = [f"{outlined.name} is proposed in {counted(outlined.proposed, 'other view')}"]
    if outlined.outlines_proposed:
        parts.append(
            f"its outline is offered to {counted(outlined.outlines_proposed, 'accepted box', 'accepted boxes')}"
        )
    if outlined.linked:
        parts.append(f"it takes over {counted(outlined.linked, 'box', 'boxes')} that had no site")
    if outlined.moved_m >= 1:
        parts.append(f"it moves by {outlined.moved_m:.0f} m")
    return "; ".join(parts) + "."


class OutlineLandslide(FormOperator):
    """Turn a box or a point into an outline, and propose it in all other views of that ground."""

    NAME, LABEL, ICON, NEEDS_IMAGE = "outline_site", "Outline a landslide", "landscape", True

    def ask(self, screen: Screen, form: Form) -> Action:
        if not (subjects := _subjects(screen)):
            raise InputError("Draw a box, an outline or a single point first.")
        subject, _ = subjects[form.choose("box", "Landslide", {key: text for key, (_, text) in subjects.items()})]
        dataset = screen.dataset
        image = dataset.images.by_id[subject.image.image_id if isinstance(subject, Click) else subject.image_id]
        assisted = isinstance(subject, Label) and _ask_assistant(form, subject, posed=image.view is not None)
        site = _ask_site(screen, form) if image.view else None
        if isinstance(subject, Label) and site is None and not assisted:
            raise InputError("This would change nothing. Choose a site, or a new outline.")
        outlining = _Outlining(subject if isinstance(subject, Click) else subject.id, assisted, site)
        before = dataset.labels
        effects = _effects(outlining.apply(dataset))
        changed = counted(count_differences(before, dataset.labels), "label")
        form.say(f"This will change {changed}, and move no accepted box: {effects} It can be undone.")
        if assisted and not has_extra("models"):
            form.say("The outline will be an ellipse. For a real one, install yaop's models extra or draw it by hand.")
        if site is not None and truth_rule(screen.root).rule == "verified-only":
            form.say("The truth rule is verified-only, so an outlined site is ignored until a visit confirms it.")

        def outline() -> str:
            with undoable_edit(screen.root, self.LABEL) as dataset:
                before, outlined = dataset.labels, outlining.apply(dataset)
            if isinstance(subject, Click):
                screen.copy.remove_click(subject)
            if outlined:
                warn_of_unchosen_rule(dataset)
            return f"Changed {counted(count_differences(before, dataset.labels), 'label')}: {_effects(outlined)}"

        return outline
