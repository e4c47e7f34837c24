"""Keeping a model that was trained on relief away from photos, and the reverse."""

from collections.abc import Iterable

from yaop.errors import InputError
from yaop.progress import log
from yaop.records.rows import Colouring, Image
from yaop.records.table import Table

Colourings = Iterable[Colouring | None]


def _kinds(colourings: Colourings) -> set[str]:
    return {"relief" if each and each.relief else "photos" for each in colourings}


def require_learnt_kind(model: object, learnt: Colourings, source: object, shown: Colourings) -> None:
    """Stop if a model is shown only the kind of picture that it was not trained on. Other tools' models always pass."""
    known, given = _kinds(learnt), _kinds(shown)
    if known and given and not known & given:
        way_out = "Use `--imagery relief` with a --dem" if "relief" in known else "Use an orthophoto as --imagery"
        raise InputError(
            f"{model} was trained on {min(known)}, but {source} shows {min(given)}, in which it would find nothing "
            f"reliable. {way_out}, or train a model on {min(given)}."
        )


def check_images(model: object, learnt: tuple[Colouring | None, ...], source: object, images: Table[Image]) -> None:
    """Check the kind of some images. An imported file does not say what it shows, so it can only be warned of."""
    captured = images.where(~images.has("source", ["imported"]))
    if len(captured) == len(images):
        require_learnt_kind(model, learnt, source, (image.colouring for image in captured))
    elif _kinds(learnt) == {"relief"}:
        log.warning(
            f"{model} was trained on relief, and the images of {source} are not known to be relief. "
            "To run it on an elevation model, use `yaop survey --imagery relief`."
        )
    recipes = {each.relief for each in learnt if each and each.relief}
    if recipes and any(each.colouring and each.colouring.relief not in (None, *recipes) for each in captured):
        log.warning(
            f"the relief of {source} has other scales or another stretch than {model} was trained on. "
            "`yaop survey --imagery relief` draws an elevation model as the model expects."
        )
