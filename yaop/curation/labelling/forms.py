"""Build the operators' forms."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from fiftyone.operators import types

from yaop.curation.labelling.on_screen import Screen
from yaop.curation.labelling.snapshots import Snapshot, label_id
from yaop.errors import InputError, YaopError, counted, without_python_hint
from yaop.records.rows import Label
from yaop.records.table import Table

_MAX_RADIO_CHOICES = 6
"""A longer list of choices becomes a dropdown, to keep the form short."""
_PICTURE_STYLE = "rect, path { fill-opacity: 0; stroke-width: 2px; vector-effect: non-scaling-stroke }"


class Form:
    """A form that is built again at each answer. Adding a field returns its answer so far, or else its default."""

    def __init__(self, answers: Mapping[str, Any]) -> None:
        self.answers, self.fields = answers, types.Object()

    def choose(self, name: str, label: str, choices: Mapping[str, str], *, preselect: bool = True) -> str:
        """Let the user pick one key of `choices`, shown by its text. The default is the first, or "" if none is."""
        radio = len(choices) <= _MAX_RADIO_CHOICES
        view = types.RadioGroup(orientation="vertical") if radio else types.Dropdown()
        for value, text in choices.items():
            view.add_choice(value, label=text)
        default = next(iter(choices)) if preselect else None
        # A preselected radio button cannot be cleared. If it were required, it would show an error as the form opens.
        self.fields.enum(name, list(choices), label=label, view=view, required=not (radio and default), default=default)
        return str(self.answers[name]) if self.answers.get(name) in choices else default or ""

    def text(self, name: str, label: str, **options: Any) -> str | None:
        """Let the user type a line."""
        self.fields.str(name, label=label, **options)
        return self.answers.get(name, options.get("default")) or None

    def tick(self, name: str, label: str, *, default: bool = False) -> bool:
        """Let the user tick a checkbox."""
        self.fields.bool(name, label=label, default=default, view=types.CheckboxView())
        return bool(self.answers.get(name, default))

    def say(self, text: str) -> None:
        """Show a notice."""
        self.fields.view(f"notice_{len(self.fields.properties)}", types.Notice(label=text))

    def show(self, image: Snapshot, picture: str) -> None:
        """Show a picture from `pages.thumbnails` under its image's name and split."""
        size = f'viewBox="0 0 {image.width_px} {image.height_px}"'
        svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size}><style>{_PICTURE_STYLE}</style>{picture}</svg>'
        label = _view_name(image) + (f", in {image.facts['split']}" if "split" in image.facts else "")
        view = types.ImageView(label=label, alt=image.name, height=200, space=6)
        self.fields.view(f"picture_{image.image_id}", view, default=f"data:image/svg+xml,{quote(svg)}")

    def refuse(self, error: YaopError, field: str | None = None) -> None:
        """Keep the operator from running, and show why: under a field, or else at the end of the form."""
        why = without_python_hint(str(error))
        refused = self.fields.properties[field] if field else self.fields.view("refusal", types.Warning(label=why))
        refused.invalid, refused.error_message = True, why[0].upper() + why[1:]


def count_differences(before: Table[Label], after: Table[Label]) -> int:
    """Return how many labels were added, changed or removed."""
    old, new = before.by_id, after.by_id
    return sum(old.get(key) != new.get(key) for key in old.keys() | new.keys())


def _boxes(screen: Screen) -> list[tuple[Snapshot, str]]:
    """Return each box's snapshot and key, in this order: selected, not yet synced, drawn, accepted, and the rest."""

    def order(found: tuple[Snapshot, str]) -> tuple[bool, ...]:
        image, key = found
        origin, state = image.box_facts.get(key, {}).get("origin"), image.editable.boxes[key].state
        return (
            label_id(image.image_id, key) not in screen.selected_labels,
            origin is not None,
            origin != "drawn",
            state != "accepted",
        )

    if not (images := screen.snapshots_at_hand):
        raise InputError("Open or select an image first.")
    boxes = [(image, key) for image in images for key, box in image.editable.boxes.items() if box.bounding_box]
    return sorted(boxes, key=order)


def _view_name(image: Snapshot) -> str:
    return f"{image.group[1]} ({image.name})" if image.group else image.name


def place_text(image: Snapshot, what: str, x: float, y: float) -> str:
    """Describe something by its image and its place, which is given in fractions of the image."""
    return f"{_view_name(image)}: {what} at {x:.0%} across, {y:.0%} down"


def _box_text(image: Snapshot, key: str) -> str:
    box = image.editable.boxes[key]
    x, y, width, height = box.bounding_box
    site = image.box_facts.get(key, {}).get("site_name")
    return place_text(image, f"{box.state} box", x + width / 2, y + height / 2) + (f"; {site}" if site else "")


def subject_choices(screen: Screen, names: Mapping[str, str]) -> dict[str, str]:
    """Return the selected boxes' sites, the images' main sites, the other sites by name, and the boxes with no site.

    `names` has the dataset's sites by id. The keys of the result are "site:" or "label:", followed by an id.
    """
    first: dict[str, str] = {}
    rest: dict[str, str] = {}
    for image, key in _boxes(screen):
        site = image.editable.boxes[key].site or ""
        value = f"site:{site}" if site in names else f"label:{label_id(image.image_id, key)}"
        (first if label_id(image.image_id, key) in screen.selected_labels else rest)[value] = names.get(
            site
        ) or _box_text(image, key)
    aimed_at = (image.facts.get("site") for image in screen.snapshots_at_hand)
    own = {f"site:{site}": names[site] for site in aimed_at if isinstance(site, str) and site in names}
    return first | own | dict(sorted(rest.items(), key=lambda item: (item[0].startswith("label"), item[1].casefold())))


def ask_scope(screen: Screen, form: Form, *, boxes: bool) -> tuple[str, Any]:
    """Ask what to act on, and return the answer with its images. The default is what is selected or on the screen."""
    scopes = {"boxes": counted(len(screen.selected), "selected label")} if boxes and screen.selected else {}
    at_hand: Sequence[Snapshot] = screen.snapshots_at_hand
    if at_hand and screen.open_sample:
        scopes["image"] = _view_name(at_hand[0])
        scopes |= {"group": f"all {len(at_hand)} views of this group"} if len(at_hand) > 1 else {}
    elif at_hand:
        scopes["selected"] = f"the selection ({counted(len(at_hand), 'image')})"
    scopes |= {"grid": "what the grid shows, as filtered", "all": "the whole dataset, with no filter"}
    match scope := form.choose("scope", "Apply to", scopes):
        case "all":
            return scope, screen.every_image
        case "grid":
            return scope, screen.as_shown(screen.grid()) if boxes and not screen.open_sample else screen.grid()
        case "boxes":
            return scope, screen.every_image
    images = screen.at_hand(groups=scope != "image")
    return scope, screen.as_shown(images) if boxes else images
