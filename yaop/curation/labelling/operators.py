"""The operators that act on many labels or images, and the registration of all the plugin's operators."""

from typing import Any

import fiftyone.operators as foo
from bson import ObjectId

from yaop.curation.labelling.fiftyone_internals import collection_of, stringify
from yaop.curation.labelling.finding_operators import DecideFinding, RunQa
from yaop.curation.labelling.forms import Form, ask_scope
from yaop.curation.labelling.on_screen import Screen
from yaop.curation.labelling.operator_base import Action, FormOperator
from yaop.curation.labelling.proposals import HELD_OUT, accept_proposals, dismiss_proposals
from yaop.curation.labelling.reviewing import mark_reviewed
from yaop.curation.labelling.site_operators import OutlineSite, RecordVisit, RemoveSite
from yaop.curation.undoing import Undone, undo_in, undo_last_action
from yaop.dataset.store import open_dataset
from yaop.errors import counted


class Sync(FormOperator):
    """Write the edits to the dataset, and show what has changed there."""

    NAME, LABEL, ICON = "sync", "Sync", "sync"

    def ask(self, screen: Screen, form: Form) -> Action:
        form.say(str(self.__doc__))
        return lambda: "The App and the dataset are in sync."


class SettleProposals(FormOperator):
    """Accept or dismiss proposed boxes, singly or in bulk."""

    NAME, LABEL, ICON = "settle_proposals", "Accept or dismiss proposals", "done_all"

    def ask(self, screen: Screen, form: Form) -> Action:
        verdict = form.choose("verdict", "Verdict", {"accept": "accept", "dismiss": "dismiss"})
        scope, images = ask_scope(screen, form, boxes=True)
        proposals, unseen = screen.proposals(images), scope in ("selected", "grid", "all")
        held = {
            label
            for label, (image, key) in proposals.items()
            if image.box_facts.get(key, {}).get("origin") == "model" and image.facts.get("split") in HELD_OUT
        }
        question = f"Also accept {len(held):,} of a model's boxes in val and test. Unchecked, they raise its own score"
        if not (held and unseen and verdict == "accept") or form.tick("held_out", question):
            held = set()
        labels = proposals.keys() - held
        touched = counted(len({proposals[label][0].image_id for label in labels}), "image")
        form.say(f"This will {verdict} {counted(len(labels), 'proposal')} in {touched}. It can be undone.")

        def settle() -> str:
            if verdict == "accept":
                settled = accept_proposals(screen.root, labels=labels)
            else:
                settled = dismiss_proposals(screen.root, labels=labels, unseen=unseen)
            message = f"{verdict.title()}ed {counted(settled.labels, 'proposal')}; {settled.still_proposed:,} left."
            return message + (f" Held back {len(held):,} of a model's boxes in val and test." if held else "")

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


def _undone_text(undone: Undone) -> str:
    later = f" It keeps {counted(undone.kept, 'later change')}." if undone.kept else ""
    return f'"{undone.action}" for {counted(undone.labels, "label")} and {counted(undone.images, "image")}.{later}'


class UndoAction(FormOperator):
    """Undo the last bulk action. Anything that was changed again since stays as it is."""

    NAME, LABEL, ICON = "undo_action", "Undo the last bulk action", "settings_backup_restore"

    def ask(self, screen: Screen, form: Form) -> Action:
        form.say(f"This will undo {_undone_text(undo_in(open_dataset(screen.root)))}")
        return lambda: f"Undid {_undone_text(undo_last_action(screen.root))}"


class ReadSamples(foo.Operator):  # type: ignore[misc]
    """Return samples to the plugin's script, which uses them to refresh the images that the App has cached."""

    @property
    def config(self) -> Any:
        return foo.OperatorConfig(name="read_samples", unlisted=True)

    def execute(self, ctx: Any) -> dict[str, Any]:
        wanted = {"_id": {"$in": [ObjectId(key) for key in ctx.params["ids"]]}}
        return {"samples": [stringify(document) for document in collection_of(ctx.dataset).find(wanted)]}


_BUTTONS = (Sync, RecordVisit, OutlineSite, RemoveSite, SettleProposals, MarkReviewed, DecideFinding, RunQa, UndoAction)


def register(plugin: Any) -> None:
    """Register the operators. FiftyOne calls this when it loads the plugin."""
    for operator in (*_BUTTONS, *(each.for_header() for each in _BUTTONS if not each.NEEDS_IMAGE), ReadSamples):
        plugin.register(operator)
