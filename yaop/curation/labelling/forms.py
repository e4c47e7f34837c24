"""The parts that the operators' forms share, and what the user has selected in the App."""

from collections.abc import Mapping, Sequence
from typing import Any

from fiftyone.operators import types

from yaop.curation.labelling.cards import Card, label_id
from yaop.curation.labelling.working_copy import WorkingCopy
from yaop.errors import InputError

_MAX_RADIO_CHOICES = 6


def refuse(form: Any, why: str) -> None:
    """Show why the operator cannot run, and keep it from running."""
    form.view("refusal", types.Warning(label=why)).invalid = True


def choose(form: Any, name: str, label: str, choices: Mapping[str, str]) -> None:
    """Add a choice among values, each shown by its text. The first is the default."""
    view = types.RadioGroup(orientation="vertical") if len(choices) <= _MAX_RADIO_CHOICES else types.Dropdown()
    for value, text in choices.items():
        view.add_choice(value, label=text)
    form.enum(name, list(choices), label=label, view=view, required=True, default=next(iter(choices)))


def _every_image(ctx: Any) -> Any:
    return ctx.dataset.select_group_slices() if ctx.dataset.group_field else ctx.dataset


def _at_hand(ctx: Any) -> Any:
    """The image that is open, or else those selected. Where the grid shows groups, all the views in theirs.

    The App names a group's first sample as the open one, whichever of its views is on the screen.
    """
    if ctx.view._is_generated:
        raise InputError("This works on images, not on patches. Leave the patches view first.")
    images = _every_image(ctx).select([ctx.current_sample] if ctx.current_sample else ctx.selected)
    if ctx.view.media_type != "group":
        return images
    return _every_image(ctx).select_by("group.id", images.values("group.id"))


def cards_at_hand(ctx: Any, copy: WorkingCopy) -> list[Card]:
    """The cards of the open image or group, or of the selection."""
    if cards := copy.cards(_at_hand(ctx).values("id")):
        return cards
    raise InputError("Open or select an image first.")


def _boxes(ctx: Any, cards: Sequence[Card]) -> list[tuple[Card, str]]:
    """Cards and keys of boxes, the likeliest to be meant first: selected, not yet synced, drawn, accepted."""
    selected = {item["label_id"] for item in ctx.selected_labels}

    def order(found: tuple[Card, str]) -> tuple[bool, ...]:
        card, key = found
        origin, state = card.box_facts.get(key, {}).get("origin"), card.content.boxes[key].state
        return key not in selected, origin is not None, origin != "drawn", state != "accepted"

    boxes = [(card, key) for card in cards for key, box in card.content.boxes.items() if len(box.bounding_box) == 4]
    return sorted(boxes, key=order)


def _view_name(card: Card) -> str:
    return f"{card.group[1]} ({card.name})" if card.group else card.name


def _box_text(card: Card, key: str) -> str:
    box = card.content.boxes[key]
    x, y, width, height = box.bounding_box
    what = card.box_facts.get(key, {}).get("site_name") or "no site yet"
    return f"{_view_name(card)}: {box.state} box at {x + width / 2:.0%} across, {y + height / 2:.0%} down; {what}"


def box_choices(ctx: Any, cards: Sequence[Card]) -> dict[str, str]:
    """The boxes of these cards, under their labels' ids."""
    return {str(label_id(card.image_id, key)): _box_text(card, key) for card, key in _boxes(ctx, cards)}


def site_choices(ctx: Any, cards: Sequence[Card]) -> dict[str, str]:
    """What a visit could be to: a selected box's site, the images' own, their other sites, and boxes with none."""
    selected = {item["label_id"] for item in ctx.selected_labels}
    first: dict[str, str] = {}
    rest: dict[str, str] = {}
    for card, key in _boxes(ctx, cards):
        site, name = card.content.boxes[key].site, card.box_facts.get(key, {}).get("site_name")
        value = f"site:{site}" if site else f"label:{label_id(card.image_id, key)}"
        (first if key in selected else rest)[value] = str(name or site) if site else _box_text(card, key)
    own = {f"site:{card.facts['site']}": str(card.facts["site_name"]) for card in cards if "site" in card.facts}
    return first | own | rest


def ask_scope(ctx: Any, copy: WorkingCopy, form: Any, *, boxes: bool) -> None:
    """Ask what to act on. The default is what is selected or open."""
    scopes = {"boxes": "the selected boxes"} if boxes and ctx.selected_labels else {}
    if ctx.current_sample or ctx.selected:
        cards = cards_at_hand(ctx, copy)
        where = "views of this group" if ctx.current_sample else "selected images"
        scopes["at_hand"] = _view_name(cards[0]) if len(cards) == 1 else f"all {len(cards)} {where}"
        if ctx.current_sample and len(cards) > 1:
            scopes |= {f"image:{card.name}": f"only {_view_name(card)}" for card in cards}
    choose(form, "scope", "Apply to", scopes | {"grid": "what the grid shows, as filtered", "all": "the whole dataset"})


def _samples_in_scope(ctx: Any) -> Any:
    scope, _, name = ctx.params["scope"].partition(":")
    if scope == "all":
        return _every_image(ctx)
    at_hand = _at_hand(ctx)
    if scope == "boxes":
        return _every_image(ctx).select_labels(labels=ctx.selected_labels)
    if scope == "image":
        return at_hand.select_by("name", [name])
    return ctx.view if scope == "grid" else at_hand


def cards_in_scope(ctx: Any, copy: WorkingCopy) -> list[Card]:
    """The images that the answer to `ask_scope` means."""
    return copy.cards(_samples_in_scope(ctx).values("id"))


def labels_in_scope(ctx: Any, copy: WorkingCopy) -> list[int]:
    """The labels that the answer to `ask_scope` means. Boxes that the grid filters out are not among them."""
    shown = set(_samples_in_scope(ctx).values("labels.detections.id", unwind=True))
    cards = cards_in_scope(ctx, copy)
    return [label_id(card.image_id, key) for card in cards for key in card.content.boxes if key in shown]
