"""The operators that visit and remove a site."""

from datetime import date
from typing import cast, get_args

from yaop.curation.labelling.forms import Form, subject_choices
from yaop.curation.labelling.on_screen import Screen
from yaop.curation.labelling.operator_base import Action, FormOperator
from yaop.curation.labelling.site_editing import record_visit, remove_site, visit_day
from yaop.curation.labelling.snapshots import site_choices
from yaop.curation.rule_notes import rule_note
from yaop.dataset.site_removal import withdraw_sites
from yaop.dataset.store import open_dataset
from yaop.dataset.truth_rule import truth_rule
from yaop.errors import InputError, counted
from yaop.records.rows import VisitStatus


def _subjects(screen: Screen) -> dict[str, str]:
    return subject_choices(screen, {site: name for name, site in site_choices(open_dataset(screen.root)).items()})


def sites_at_hand(screen: Screen) -> dict[str, str]:
    """Return the name of each site of the open or selected images, by its id. A selected box's site is first."""
    return {key.removeprefix("site:"): name for key, name in _subjects(screen).items() if key.startswith("site:")}


class RecordVisit(FormOperator):
    """Flag a site as confirmed, rejected or inaccessible, in all of its views."""

    NAME, LABEL, ICON, NEEDS_IMAGE = "record_visit", "Record a visit", "flag", True

    def ask(self, screen: Screen, form: Form) -> Action:
        if not (subjects := _subjects(screen)):
            raise InputError("This image shows no site yet. Draw a box first.")
        kind, _, key = form.choose("subject", "Site", subjects).partition(":")
        status = form.choose("status", "What the visit found", {status: status for status in get_args(VisitStatus)})
        reason = None
        if status == "rejected":
            reason = form.text("reason", "Reason", description="earthworks, erosion, or another word", required=True)
        day = form.text("date", "Date", description="YYYY-MM-DD", default=date.today().isoformat(), required=True)
        try:
            visit_day(day)
        except InputError as error:
            form.refuse(error, "date")
        observer, note = form.text("observer", "Observer"), form.text("note", "Note")
        form.say(f"A visit changes only its own site, and is never erased. {rule_note(truth_rule(screen.root))}")

        def record() -> str:
            subject, found = key if kind == "site" else int(key), cast("VisitStatus", status)
            done = record_visit(screen.root, subject, found, day=day, reason=reason, observer=observer, note=note)
            visits, labels = counted(done.visits_added, "visit"), counted(done.labels_changed, "label")
            return f"Recorded {visits}; {labels} changed status."

        return record


class RemoveSite(FormOperator):
    """Remove a site and its projected boxes from all views. Its visits stay on record."""

    NAME, LABEL, ICON, NEEDS_IMAGE = "remove_site", "Remove a site", "location_off", True

    def ask(self, screen: Screen, form: Form) -> Action:
        if not (sites := sites_at_hand(screen)):
            raise InputError("This image shows no site.")
        site = form.choose("site", "Site", sites)
        # Outside an edit this changes nothing, and gives the counts.
        removed, proposed = withdraw_sites(screen.dataset, [site])
        form.say(
            f"This removes {counted(removed, 'projected label')}, and leaves {counted(proposed, 'other label')} as "
            "proposals for you to check. The site's visits stay on record. It can be undone."
        )

        def remove() -> str:
            return f"Removed {sites[site]} and {counted(remove_site(screen.root, site).labels, 'label')}."

        return remove
