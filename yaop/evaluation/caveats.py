"""What a reader must know of the truth before believing a score on it."""

from yaop.evaluation.units import Units
from yaop.records.truth import Truth


def is_synthetic(truth: Truth) -> bool:
    """Whether any image is synthetic."""
    return bool(truth.images.column("synthetic").any())


def recaptured_images(truth: Truth) -> int:
    """How many images have other pixels than those that were labelled."""
    return len(truth.images) - int(truth.images.arrow["recaptured"].null_count)


def caveats(truth: Truth, units: Units | None = None) -> list[str]:
    """One sentence for each, to be shown beside the figures. Give the units where intervals or tests are shown."""
    ignored, recaptured = int(truth.boxes.crowd.sum()), recaptured_images(truth)
    sentences = {
        "The truth is synthetic: these figures say nothing about real landslides.": is_synthetic(truth),
        "The labels are not field-verified.": not truth.statuses,
        f"{recaptured} of {len(truth.images)} images are recaptured: not the pixels that were labelled.": recaptured,
        f"{ignored} ignored region(s) count neither way.": ignored,
        "No label counts here, so recall and AP have no meaning.": ignored == len(truth.labels),
        "The sites' views share ground, so the intervals may be too narrow.": units and units.chained,
    }
    return [sentence for sentence, applies in sentences.items() if applies]
