"""The operators that run the QA pass and decide its findings."""

from yaop.curation.labelling.forms import Form
from yaop.curation.labelling.image_removal import remove_images
from yaop.curation.labelling.on_screen import Screen
from yaop.curation.labelling.operator_base import Action, FormOperator
from yaop.curation.qa.decisions import decide
from yaop.curation.qa.findings import Finding, Verdict
from yaop.curation.qa.last_run import last_findings
from yaop.curation.qa.qa_page import finding_picture
from yaop.curation.qa.run_qa import qa
from yaop.dataset.store import open_dataset
from yaop.errors import InputError, counted

_MAX_PICTURES = 4
"""A set of identical files may be large, and a few of them show what it is."""


def _finding_text(finding: Finding) -> str:
    place = " and ".join(finding.images[:_MAX_PICTURES]) or "the whole dataset"
    return f"{finding.kind.replace('_', ' ').capitalize()} in {place}: {finding.message}"


def _findings_at_hand(screen: Screen) -> dict[str, Finding]:
    """Return the findings by id: first those that are shown, then those that are filtered out, then the dataset's."""
    findings = {finding.id: finding for finding in last_findings(open_dataset(screen.root)) or ()}
    shown = set(screen.as_shown(screen.at_hand()).values("findings.classifications.finding", unwind=True))
    own = (each.id for image in screen.snapshots_at_hand for each in image.findings)
    keys = [*sorted(own, key=lambda key: key not in shown), *(key for key in findings if not findings[key].images)]
    return {key: findings[key] for key in keys if key in findings}


def _show_images(screen: Screen, form: Form, finding: Finding) -> dict[str, str]:
    """Show a finding's images with their labels. Return a verdict that removes each, if they repeat one another."""
    dataset, names, verdicts = screen.dataset, finding.images[:_MAX_PICTURES], {}
    shown = {image.name: image for image in screen.snapshots(screen.every_image.select_by("name", names))}
    for position, image in ((at, shown[name]) for at, name in enumerate(names) if name in shown):
        if (row := dataset.images.by_id.get(image.image_id)) is None:
            continue
        labels = dataset.labels.where(
            dataset.labels.has("image_id", [row.id]) & ~dataset.labels.has("state", ["dismissed"])
        )
        form.show(image, finding_picture(dataset, finding, position, row, labels.rows))
        if finding.kind in ("duplicate", "overlap"):
            verdicts[f"drop:{image.name}"] = (
                f"remove {image.name} and its {counted(len(image.editable.boxes), 'label')}"
            )
    if finding.kind == "overlap":
        shared = "The dashed frame is the ground that both show. " if finding.regions else ""
        form.say(
            f"{shared}Removing an image also loses the rest of its ground. An overlap does harm only across splits, "
            "and `yaop dataset group` followed by `yaop dataset split --resplit` mends that for all images."
        )
    return verdicts


def _drop_image(screen: Screen, name: str) -> str:
    remove_images(screen.root, name)
    # The App cannot go on showing a sample that is gone.
    screen.ctx.ops.close_sample()
    return f"Removed {name} from the dataset."


class DecideFinding(FormOperator):
    """Accept or dismiss a QA finding about the open image or the whole dataset. The decision is stored with it."""

    NAME, LABEL, ICON = "decide_finding", "Decide a finding", "rule"

    def ask(self, screen: Screen, form: Form) -> Action:
        if not (findings := _findings_at_hand(screen)):
            raise InputError('There is no finding here to decide. Open an image in the saved view "QA findings".')
        finding = findings[form.choose("finding", "Finding", {key: _finding_text(findings[key]) for key in findings})]
        verdicts = {"accepted": "accept: it is a real fault, and nothing changes yet"}
        if finding.remedy:
            verdicts["fixed"] = f"accept, and fix 1 label ({finding.remedy}). It can be undone"
        if len(finding.images) > 1:
            verdicts |= _show_images(screen, form, finding)
        verdicts["dismissed"] = "dismiss: nothing is wrong"
        verdict, _, name = form.choose("verdict", "Verdict", verdicts, preselect=False).partition(":")
        if verdict == "drop":
            return lambda: _drop_image(screen, name)
        reason = form.text("reason", "Reason")

        def store() -> str:
            stored: Verdict = "dismissed" if verdict == "dismissed" else "accepted"
            decide(screen.root, finding.id, stored, reason=reason, fix=verdict == "fixed")
            return f"The finding is {verdict}."

        return store


class RunQa(FormOperator):
    """Check the dataset again and update the QA views. Findings that came from predictions stay as they are."""

    NAME, LABEL, ICON = "run_qa", "Run the QA pass", "fact_check"

    def ask(self, screen: Screen, form: Form) -> Action:
        form.say(str(self.__doc__))
        for finding in last_findings(open_dataset(screen.root)) or ():
            if not finding.images:
                form.say(_finding_text(finding))

        def run() -> str:
            findings = qa(screen.root).findings
            general = sum(not finding.images for finding in findings)
            more = f' "Decide a finding" shows {general} about the whole dataset.' if general else ""
            return f"The QA pass lists {counted(len(findings), 'finding')}.{more}"

        return run
