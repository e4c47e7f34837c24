"""The operators that act on many labels or images, and the registration of all the plugin's operators."""

from typing import Any, cast

import fiftyone.operators as foo
from bson import ObjectId

from yaop.curation.labelling.background_training import is_training, start_training
from yaop.curation.labelling.fiftyone_internals import collection_of, stringify
from yaop.curation.labelling.finding_operators import DecideFinding, RunQa
from yaop.curation.labelling.forms import Form, ask_scope, count_differences
from yaop.curation.labelling.on_screen import Screen
from yaop.curation.labelling.operator_base import Action, FormOperator
from yaop.curation.labelling.outline_operator import OutlineLandslide
from yaop.curation.labelling.proposal_model import (
    DEFAULT_MINUTES,
    MODEL_FOLDER,
    images_to_learn_from,
    images_to_propose_in,
    require_trainable,
)
from yaop.curation.labelling.proposals import Choice, settle_in
from yaop.curation.labelling.reviewing import mark_reviewed
from yaop.curation.labelling.site_operators import RecordVisit, RemoveSite
from yaop.curation.undoing import Undone, undo_in, undo_last_action, undoable_edit
from yaop.errors import InputError, counted
from yaop.records.rows import LabelState


class Sync(FormOperator):
    """Write the edits to the dataset, and show what has changed there."""

    NAME, LABEL, ICON = "sync", "Sync", "sync"

    def ask(self, screen: Screen, form: Form) -> Action:
        form.say(str(self.__doc__))
        return lambda: "The App and the dataset are in sync."


def _shapes_text(boxes: int, outlines: int) -> str:
    return counted(boxes, "box", "boxes") + (f" and {counted(outlines, 'outline')}" if outlines else "")


class SettleProposals(FormOperator):
    """Accept or dismiss proposed boxes and outlines, singly or in bulk."""

    NAME, LABEL, ICON = "settle_proposals", "Accept or dismiss proposals", "done_all"

    def ask(self, screen: Screen, form: Form) -> Action:
        verdict = form.choose("verdict", "Verdict", {"accept": "accept", "dismiss": "dismiss"})
        scope, images = ask_scope(screen, form, boxes=True)
        state, dataset = cast("LabelState", f"{verdict}ed"), screen.dataset
        ids = screen.selected_labels if scope == "boxes" else screen.proposals(images)
        choice, labels = Choice(labels=ids), dataset.labels
        if (labels.has("id", ids) & labels.has("outline_state", ["proposed"])).any():
            shapes = {"both": "boxes and outlines", "boxes": "only boxes", "outlines": "only outlines"}
            if (shape := form.choose("shapes", "Shapes", shapes)) != "both":
                choice["shapes"] = "boxes" if shape == "boxes" else "outlines"
        unseen = scope in ("selected", "grid", "all")
        settled = settle_in(dataset, state, choice, unseen=unseen)
        question = f"Also accept {settled.held_back:,} of a model's proposals in val and test, which may bias scores"
        if settled.held_back and form.tick("held_out", question):
            dataset, unseen = screen.copy.as_if_synced()[0], False
            settled = settle_in(dataset, state, choice, unseen=unseen)
        touched = {
            label.image_id
            for label in dataset.labels.where(dataset.labels.has("id", ids))
            if label != labels.by_id.get(label.id)
        }
        shapes_text = _shapes_text(settled.labels, settled.outlines)
        form.say(f"This will {verdict} {shapes_text} in {counted(len(touched), 'image')}. It can be undone.")
        if followers := count_differences(labels.without(ids), dataset.labels.without(ids)):
            form.say(f"The sites follow their outlines, which changes {counted(followers, 'label')} in other views.")
        if settled.ellipses_left:
            ellipses = counted(settled.ellipses_left, "ellipse")
            form.say(f"It leaves {ellipses} as proposed. An ellipse is only an estimate: edit it, or outline its box.")

        def settle() -> str:
            with undoable_edit(screen.root, f"{verdict.title()} proposals") as dataset:
                done = settle_in(dataset, state, choice, unseen=unseen)
            left = _shapes_text(done.still_proposed, done.outlines_still_proposed)
            held = f" Held back {done.held_back:,} of a model's proposals in val and test." if done.held_back else ""
            return f"{state.title()} {_shapes_text(done.labels, done.outlines)}; {left} left.{held}"

        return settle


class MarkReviewed(FormOperator):
    """Mark images as completely labelled, even if they have no boxes."""

    NAME, LABEL, ICON = "mark_reviewed", "Mark as reviewed", "task_alt"

    def ask(self, screen: Screen, form: Form) -> Action:
        marks = {"reviewed": "reviewed", "unlabelled": "not yet labelled"}
        mark = form.choose("mark", "Mark as", marks)
        images = screen.snapshots(ask_scope(screen, form, boxes=False)[1])
        reviewed, whole, one = mark == "reviewed", None, len(images) == 1
        if reviewed and (partly := sum(bool(image.unmapped) for image in images)):
            # One image and several have separate checkboxes, since the App keeps a tick when the scope changes.
            question = f"I also searched the unmapped ground of {counted(partly, 'image')}"
            whole = form.tick("whole_image" if one else "whole_images", question, default=one)
        changing = [image for image in images if image.editable.reviewed != reviewed or (whole and image.unmapped)]
        boxes = [sum(box.state == "accepted" for box in image.editable.boxes.values()) for image in changing]
        empty = f" {boxes.count(0):,} of them will count as having no landslide." if reviewed and 0 in boxes else ""
        form.say(
            f"This will mark {counted(len(changing), 'image')}, with {counted(sum(boxes), 'accepted label')}, "
            f"as {marks[mark]}.{empty} It can be undone."
        )

        def store() -> str:
            changed = mark_reviewed(screen.root, [image.name for image in images], reviewed=reviewed, whole=whole)
            return f"Marked {counted(changed, 'image')}."

        return store


class TrainAndPropose(FormOperator):
    """Train a model on the reviewed images in the background, and let it propose labels in the others."""

    NAME, LABEL, ICON = "train_and_propose", "Train and propose", "model_training"

    def ask(self, screen: Screen, form: Form) -> Action:
        if is_training(screen.root):
            raise InputError("A training is running already. Its progress is at the bottom of the page.")
        require_trainable(dataset := screen.dataset)
        times = {f"{minutes:g}": f"{minutes:g} min" for minutes in (DEFAULT_MINUTES, 1, 5, 15)}
        minutes = float(form.choose("minutes", "Train for", times))
        reviewed = len(images_to_learn_from(dataset))
        form.say(
            f"Scarp will learn from {counted(reviewed, 'reviewed image')}, and propose labels in "
            f"{counted(len(images_to_propose_in(dataset)), 'other image')}, but none in val or test. They replace the "
            f"undecided proposals of the last training. The model is kept in the dataset's folder `{MODEL_FOLDER}`."
        )

        def start() -> str:
            start_training(screen.root, minutes)
            return "The training has started."

        return start


def _undone_text(undone: Undone) -> str:
    later = f" It keeps {counted(undone.kept, 'later change')}." if undone.kept else ""
    return f'"{undone.action}" for {counted(undone.labels, "label")} and {counted(undone.images, "image")}.{later}'


class UndoAction(FormOperator):
    """Undo the last bulk action. Anything that was changed again since stays as it is."""

    NAME, LABEL, ICON = "undo_action", "Undo the last bulk action", "settings_backup_restore"

    def ask(self, screen: Screen, form: Form) -> Action:
        form.say(f"This will undo {_undone_text(undo_in(screen.dataset))}")
        return lambda: f"Undid {_undone_text(undo_last_action(screen.root))}"


class ReadSamples(foo.Operator):  # type: ignore[misc]
    """Return samples to the plugin's script, which uses them to refresh the images that the App has cached."""

    @property
    def config(self) -> Any:
        return foo.OperatorConfig(name="read_samples", unlisted=True)

    def execute(self, ctx: Any) -> dict[str, Any]:
        wanted = {"_id": {"$in": [ObjectId(key) for key in ctx.params["ids"]]}}
        return {"samples": [stringify(document) for document in collection_of(ctx.dataset).find(wanted)]}


_BUTTONS = (
    Sync,
    RecordVisit,
    OutlineLandslide,
    RemoveSite,
    SettleProposals,
    MarkReviewed,
    DecideFinding,
    RunQa,
    TrainAndPropose,
    UndoAction,
)


def register(plugin: Any) -> None:
    """Register the operators. FiftyOne calls this when it loads the plugin."""
    for operator in (*_BUTTONS, *(each.for_header() for each in _BUTTONS if not each.NEEDS_IMAGE), ReadSamples):
        plugin.register(operator)
