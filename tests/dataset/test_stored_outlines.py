import pytest
import shapely
from msgspec.structs import replace

import yaop
from tests.builders import make_dataset
from tests.pages.browsing import opened
from yaop.dataset import integrity
from yaop.errors import InputError
from yaop.records.outline_column import outline_wkb

RING = outline_wkb(shapely.box(10, 10, 40, 40) - shapely.box(20, 20, 30, 30))
SQUARE = outline_wkb(shapely.box(10, 10, 40, 40))
ACCEPTED = {"outline": RING, "outline_state": None, "outlined_by": None}
PROPOSED = {"outline": RING, "outline_state": "proposed", "outlined_by": "sam"}
NONE = dict.fromkeys(ACCEPTED)
STEPS = [
    (NONE, ACCEPTED, "outline added: none -> 800 px²"),
    (NONE, PROPOSED, "outline proposed: none -> 800 px², outlined_by none -> sam"),
    (PROPOSED, {"outline_state": None}, "outline accepted"),
    (PROPOSED, {"outline_state": "dismissed"}, "outline dismissed"),
    (
        PROPOSED,
        {"outline": SQUARE, "outline_state": None},
        "outline redrawn and accepted: 800 px² -> 900 px², centre moved 0.0 px",
    ),
    (ACCEPTED, NONE, "outline removed: 800 px² -> none"),
]


def edit_labels(folder, changes):
    with yaop.edit_dataset(folder) as dataset:
        dataset.labels = dataset.labels.upsert(
            replace(one, **new) for one, new in zip(dataset.labels, changes, strict=False)
        )


@pytest.fixture
def edited(tmp_path):
    make_dataset(folder := tmp_path / "dataset")
    edit_labels(folder, [old for old, _, _ in STEPS])
    yaop.commit(folder, "Before", tag="v1")
    edit_labels(folder, [new for _, new, _ in STEPS])
    return folder


def test_info_counts_accepted_proposed_and_model_outlines(edited):
    found = yaop.info(edited)
    assert (found.outlines, found.proposed_outlines, found.outlined_by) == (3, 1, {"sam": 2})


def test_the_diff_says_what_happened_to_each_outline(edited, tmp_path, browser):
    found = yaop.diff(edited, report=tmp_path / "diff.html")
    described = [change.describe().partition(" (")[2][:-1] for change in sorted(found.labels, key=lambda one: one.id)]
    assert described == [words for _, _, words in STEPS]
    assert found.outlines == {"removed": 1, "dismissed": 1, "redrawn": 1, "accepted": 2, "added": 1, "proposed": 1}
    with opened(browser, tmp_path / "diff.html") as page:
        assert "1 removed, 1 dismissed, 1 redrawn, 2 accepted" in page.inner_text("#outlines")
        assert sorted(page.locator(".picture text").all_text_contents()) == sorted(
            words.partition(":")[0] for _, _, words in STEPS
        )
        # Three outlines are no longer as they were, and one is proposed.
        assert page.locator("path.outline[stroke-dasharray]").count() == 4
        assert page.locator("path.outline:not([stroke-dasharray])").count() == 3


def test_restoring_brings_back_outlines_with_their_states(edited):
    second = yaop.commit(edited, "After").version
    yaop.restore(edited, "v1")
    rows = yaop.open_dataset(edited).labels.rows
    assert [{name: getattr(row, name) for name in NONE} for row in rows[: len(STEPS)]] == [old for old, _, _ in STEPS]
    yaop.restore(edited, second)
    assert yaop.open_dataset(edited).hash == second
    assert yaop.check(edited).ok


@pytest.mark.parametrize(
    ("outline", "fault"),
    [
        (b"junk", "is not a polygon"),
        (shapely.Point(1, 1).wkb, "is not a polygon"),
        (shapely.Polygon().wkb, "is empty"),
        (shapely.Polygon([(0, 0), (9, 9), (9, 0), (0, 9)]).wkb, "crosses itself"),
        (shapely.box(0, 0, 9, 1e9).wkb, "reaches outside"),
    ],
)
def test_a_bad_outline_is_refused_by_an_edit_and_found_by_check(tmp_path, monkeypatch, outline, fault):
    make_dataset(tmp_path / "d", images=2)
    with pytest.raises(InputError, match=rf'the outline of label \d+ in the image ".+" {fault}'):
        edit_labels(tmp_path / "d", [{"outline": outline}])
    with monkeypatch.context() as other_writer:
        other_writer.setattr(integrity, "outline_faults", lambda *_, **__: ())
        edit_labels(tmp_path / "d", [{"outline": outline}])
    (problem,) = yaop.check(tmp_path / "d").problems
    assert fault in problem
