"""Find what a user has made in the App that the dataset has no place for. It stays in the working copy."""

from collections import Counter
from collections.abc import Iterable, Iterator

import fiftyone as fo

from yaop.curation.labelling.documents import (
    BASE_FIELD,
    BOX_FACTS,
    LABEL_LISTS,
    OUTLINE_FACTS,
    OUTLINE_FIELD,
    SAMPLE_FACTS,
    Document,
    is_click,
    labels_in,
)
from yaop.curation.labelling.fiftyone_internals import get_default_sample_fields
from yaop.curation.labelling.snapshots import AppBox, AppOutline
from yaop.errors import counted

_ATTRIBUTES = {
    "labels": {*AppBox.__struct_fields__, *BOX_FACTS, "mask"},
    OUTLINE_FIELD: {*AppOutline.__struct_fields__, *OUTLINE_FACTS, "closed", "filled"},
}
"""The attributes of boxes and outlines that yaop reads or writes."""


def _remarks(document: Document) -> Iterator[tuple[str, str]]:
    """Yield a text with a place for the count, and the noun to count, for each thing of the user's in a sample."""
    if not document.get(BASE_FIELD):
        yield "{} that you added (add images with `yaop dataset import`)", "sample"
        return
    for field in LABEL_LISTS:
        for label in labels_in(document, field):
            yield from ((f'the label tag "{tag}" on {{}}', "label") for tag in label.get("tags") or ())
            if field == OUTLINE_FIELD and is_click(label):
                yield '{} (make an outline of one with "Outline a landslide", or delete it)', "single point"
            for name in label.keys() - _ATTRIBUTES.get(field, label.keys()) - {"_id", "_cls", "tags"}:
                if label[name] not in (None, "", [], {}):
                    yield f'the attribute "{name}" of {{}}', "label"


def own_work(samples: fo.Dataset, documents: Iterable[Document]) -> list[str]:
    """Name the user's own fields, attributes, label tags and samples. `documents` are all of the samples."""
    ours = {BASE_FIELD, "reviewed", "group", "location", *LABEL_LISTS, *SAMPLE_FACTS, *get_default_sample_fields()}
    fields = [f'the field "{name}"' for name in samples.get_field_schema() if name not in ours]
    found = Counter(remark for document in documents for remark in _remarks(document))
    return fields + [counted(count, noun).join(text.rsplit("{}", 1)) for (text, noun), count in sorted(found.items())]
