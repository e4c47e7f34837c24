"""The facts about the ground truth that a reader needs in order to judge a score."""

import numpy as np

from yaop.dataset.releases.copies import recaptured
from yaop.errors import counted
from yaop.evaluation.outline_checks import labels_without_outline
from yaop.evaluation.resampling_units import ResamplingUnits
from yaop.records.outline_column import Shapes
from yaop.records.truth import Truth

_ENOUGH_LABELS = 25
"""Fewer labels per class get a caveat. In simulation, AP's intervals were right with 36 labels and not with 9."""


def is_synthetic(truth: Truth) -> bool:
    """Return whether any image is synthetic."""
    return bool(truth.images.column("synthetic").any())


def recaptured_images(truth: Truth) -> int:
    """Return how many images have other pixels than those that were labelled."""
    return int(recaptured(truth.images, truth.files).sum())


def ignored_regions(truth: Truth) -> int:
    """Return the number of ignored regions, without those that mark unmapped ground."""
    return int((truth.boxes.crowd & ~truth.boxes.unmapped).sum())


def partly_unmapped_images(truth: Truth) -> int:
    """Return how many images have ground that nobody mapped."""
    return len(np.unique(truth.boxes.image_id[truth.boxes.unmapped]))


def _unconfirmed_sites(truth: Truth) -> int:
    """Return how many sites count as ground truth though no field visit confirmed them."""
    sites = set(filter(None, truth.labels.column("site_id")[~truth.boxes.crowd])) if truth.statuses else ()
    return sum(truth.statuses.get(site) != "confirmed" for site in sites)


def _has_rare_classes(truth: Truth) -> bool:
    labels = np.unique(truth.boxes.category_id[~truth.boxes.crowd], return_counts=True)[1]
    # The harmonic mean is used, because a rare class weighs as much in AP as a common one.
    return len(labels) > 1 and bool(1 / np.mean(1 / labels) < _ENOUGH_LABELS)


def caveats(truth: Truth, units: ResamplingUnits | None = None, shapes: Shapes = "boxes") -> list[str]:
    """Return the sentences to show beside the scores. Give `units` if intervals or tests are shown too."""
    ignored, unmapped, replaced = ignored_regions(truth), partly_unmapped_images(truth), recaptured_images(truth)
    unconfirmed, chained = _unconfirmed_sites(truth), units and units.chained
    bare = labels_without_outline(truth) if shapes == "outlines" else 0
    # Boards of format 1 are recognised by the exact sentence on field verification, so it must not be reworded.
    sentences = {
        "The truth is synthetic: these figures say nothing about real landslides.": is_synthetic(truth),
        "The labels are not field-verified.": not truth.statuses,
        f"The ground truth includes {counted(unconfirmed, 'site')} that no field visit has confirmed.": unconfirmed,
        f"{replaced} of {len(truth.images)} images are recaptured, so they differ from the labelled ones.": replaced,
        f"The labels include {counted(ignored, 'ignored region')}, where a box is neither right nor wrong.": ignored,
        f"There is unmapped ground in {counted(unmapped, 'image')}. A box on it is neither right nor wrong.": unmapped,
        f"The labels include {counted(bare, 'box', 'boxes')} with no accepted outline. Inside such a box, a "
        "prediction is neither right nor wrong.": bare,
        "There is no ground-truth box, so recall and AP have no meaning.": truth.boxes.crowd.all(),
        f"Views of different {units and units.kind} overlap, so the intervals may be too narrow.": chained,
        "Some classes have so few labels that AP and its intervals may be too high.": units
        and _has_rare_classes(truth),
    }
    return [sentence for sentence, applies in sentences.items() if applies]
