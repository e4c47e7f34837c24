"""Finding the images of one dataset that show the val or test ground of another."""

from collections.abc import Sequence

import numpy as np

from yaop.arrays import Bools, Ints
from yaop.dataset.overlaps.search import visual_overlaps
from yaop.dataset.splitting.ground import footprints_of, meeting
from yaop.dataset.splitting.links import TEST, TRAIN, VAL, split_codes
from yaop.dataset.store import Dataset
from yaop.detectors.likeness import copies_among, thumbnail
from yaop.formats.pictures import read_pixels
from yaop.kernels import in_threads
from yaop.progress import log
from yaop.records.image_set import ImageSet
from yaop.records.joining import join_images, joined_id


def _copies(joined: ImageSet, owner: Ints, splits: Ints) -> Ints:
    """Return, for each image, the highest split of another dataset that holds a copy of it, or else TRAIN.

    This finds the small or smooth pictures in which there are too few features to align.
    """
    paths = [joined.files.pixels_path(image) for image in joined.images]
    present: Bools = np.array([path is not None for path in paths], bool)
    pictures = np.array(in_threads(lambda path: path and thumbnail(read_pixels(path)), paths), object)
    blobs, shown = joined.images.column("pixels"), np.full(len(owner), TRAIN)
    for dataset in np.unique(owner):
        own = (owner == dataset) & present
        for split in (VAL, TEST):
            held = (owner != dataset) & (splits == split)
            same_file = joined.images.has("pixels", filter(None, blobs[held]))[own]
            shown[
                np.flatnonzero(own)[same_file | copies_among(list(pictures[own]), list(pictures[held & present]))]
            ] = split
    return shown


def splits_shown(datasets: Sequence[Dataset]) -> list[Ints]:
    """Return, for each image of each dataset, the highest split of any other dataset whose ground it shows.

    TRAIN means that it shows no val or test ground. Footprints decide where there are any, and pixels elsewhere.
    """
    if len(datasets) == 1 or not any(each.images.has("split", ["val", "test"]).any() for each in datasets):
        return [np.full(len(each.images), TRAIN) for each in datasets]
    log.info("Looking for ground that the datasets share.")
    joined = join_images([ImageSet(str(each), each.categories, each.images, each) for each in datasets])
    ids = joined.images.column("id")
    rows = [
        np.searchsorted(ids, [joined_id(number, image_id) for image_id in each.images.column("id").tolist()])
        for number, each in enumerate(datasets, 1)
    ]
    owner, splits = np.empty(len(ids), np.int64), split_codes(joined.images)
    for number, own in enumerate(rows):
        owner[own] = number
    footprints, synthetic = footprints_of(joined.images), joined.images.column("synthetic")
    held = np.flatnonzero(splits > TRAIN)
    on_ground = meeting(footprints, footprints[held])
    on_ground[:, 1] = held[on_ground[:, 1]]
    # Synthetic imagery does not show the real ground at its coordinates.
    on_ground = on_ground[synthetic[on_ground[:, 0]] == synthetic[on_ground[:, 1]]]
    aligned = np.searchsorted(ids, [(each.first, each.second) for each in visual_overlaps(joined.images, joined.files)])
    image, other = np.concatenate([on_ground, aligned.reshape(-1, 2), aligned.reshape(-1, 2)[:, ::-1]]).T
    shown, across = _copies(joined, owner, splits), owner[image] != owner[other]
    np.maximum.at(shown, image[across], splits[other[across]])
    return [shown[own] for own in rows]
