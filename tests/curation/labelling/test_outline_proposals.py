import shutil

import pytest
import shapely
from msgspec.structs import replace

import yaop
from tests.builders import make_dataset
from tests.capture.scenes import rendered_dataset
from yaop.curation.label_boxes import corners_of
from yaop.curation.labelling import outline_proposals
from yaop.curation.outlining import assistant
from yaop.dataset.truth_selection import truth_of
from yaop.records.outline_column import outline_wkb
from yaop.records.rows import stable_id
from yaop.records.table import Table

FIRST, SECOND, THIRD = (stable_id(f"img-00{number}.jpg", 0) for number in range(3))
DRAWN = outline_wkb(shapely.box(1, 1, 9, 9))


class Triangles:
    """Stands in for SAM, and calls `meanwhile` with the number of each prompt."""

    name, prompts = "triangles", 0

    def meanwhile(self, number):
        pass

    def outline(self, pixels, box, inside=(), outside=()):
        self.prompts += 1
        self.meanwhile(self.prompts)
        return shapely.Polygon([box[:2], box[2:], (box[0], box[3])])


@pytest.fixture
def model(monkeypatch):
    model = Triangles()
    monkeypatch.setattr(outline_proposals, "outline_assistant", lambda *_: model)
    return model


@pytest.fixture
def folder(tmp_path):
    return make_dataset(tmp_path / "set", images=6)


def change(folder, key, **fields):
    with yaop.edit_dataset(folder) as dataset:
        dataset.labels = dataset.labels.upsert([replace(dataset.labels.by_id[key], **fields)])


def labels(folder):
    return yaop.open_dataset(folder).labels.by_id


def true_outlines(folder):
    return int(truth_of(yaop.open_dataset(folder)).boxes.has_outline.sum())


def test_outlines_are_truth_only_once_accepted_and_no_box_moves(cli, folder, model):
    before = labels(folder)
    assert cli("outline", folder, "--json").json["proposed"] == 6
    assert true_outlines(folder) == 0
    accepted = cli("proposals", "accept", folder)
    assert "Accepted 0 boxes and 4 outlines" in accepted.out
    assert "2 of a model's outlines in val and test stay proposals" in accepted.err
    assert yaop.accept_proposals(folder, split="val").outlines == 1
    assert true_outlines(folder) == 5
    after = labels(folder)
    assert {
        key: replace(one, outline=None, outline_state=None, outlined_by=None) for key, one in after.items()
    } == before
    assert {label.outlined_by for label in after.values()} == {"triangles"}


def test_a_persons_outline_and_a_dismissed_one_stay(folder, model):
    change(folder, FIRST, outline=DRAWN)
    change(folder, THIRD, crowd=True)
    assert yaop.outline(folder, images="img-001.jpg").proposed == 1
    assert yaop.dismiss_proposals(folder).outlines == 1
    done = yaop.outline(folder)
    assert (done.proposed, done.already_outlined, done.dismissed, done.crowds) == (3, 1, 1, 1)
    assert labels(folder)[FIRST].outline == DRAWN
    assert (labels(folder)[SECOND].state, labels(folder)[SECOND].outline_state) == ("accepted", "dismissed")
    with pytest.raises(yaop.InputError, match="a person drew or accepted"):
        outline_proposals.outline_label_in(yaop.open_dataset(folder), FIRST)


def test_ctrl_c_keeps_the_work_so_far(cli, folder, model):
    def interrupt(number):
        if number == 4:
            raise KeyboardInterrupt

    model.meanwhile = interrupt
    assert cli("outline", folder).status == 130
    done = yaop.outline(folder)
    assert (done.already_outlined, done.proposed) == (3, 3)


def test_edits_during_a_run_are_kept(folder, model):
    def edit(number):
        if number == 6:
            change(folder, FIRST, outline=DRAWN)
            change(folder, SECOND, x2=96)

    model.meanwhile = edit
    assert yaop.outline(folder).proposed == 4
    assert (labels(folder)[FIRST].outline, labels(folder)[SECOND].outline) == (DRAWN, None)


def test_a_damaged_image_is_named_and_the_run_goes_on(cli, folder, model):
    dataset = yaop.open_dataset(folder)
    (path := dataset.pixels_path(dataset.images.by_id[stable_id("img-001.jpg")])).unlink()
    path.write_bytes(b"no picture")
    done = cli("outline", folder, "--json")
    assert (done.json["proposed"], done.json["failed"]) == (5, 1)
    assert "img-001.jpg" in done.err
    assert "is not in the split" in cli("outline", folder, "--split", "test", "--image", "img-000.jpg").err


def test_without_models_ellipses_are_proposed_and_are_accepted_only_by_name(cli, folder, monkeypatch):
    monkeypatch.setattr(assistant, "has_extra", lambda _: False)
    assert "only an ellipse" in cli("outline", folder).err
    label = labels(folder)[FIRST]
    assert shapely.from_wkb(label.outline).area / shapely.box(*corners_of(label)).area == pytest.approx(0.785, abs=0.01)
    assert yaop.outline(folder).already_outlined == 6
    assert "Did not accept 6 ellipses" in cli("proposals", "accept", folder, "--shapes", "outlines").err
    assert yaop.accept_proposals(folder, images=["img-000.jpg"], shapes="ellipses").outlines == 1
    monkeypatch.setattr(outline_proposals, "outline_assistant", lambda *_: Triangles())
    assert yaop.outline(folder).proposed == 5


def test_a_detectors_outlines_are_proposed_with_its_boxes_and_on_a_persons(folder):
    change(folder, FIRST, x1=10, y1=10, x2=40, y2=40)
    shapes = [shapely.Polygon([(8, 10), (44, 10), (8, 40)]), shapely.Polygon([(70, 70), (110, 70), (70, 90)])]
    boxes = yaop.Boxes.of(shapely.bounds(shapes), image_id=stable_id("img-000.jpg"), category_id=1, outline=shapes)
    predictions = yaop.Predictions(boxes, model="C:\\Users\\me\\scarp")
    loaded = yaop.load_proposals(folder, predictions)
    assert (loaded.proposed, loaded.outlines) == (1, 2)
    outlined = {shapely.from_wkb(one.outline).bounds[:3]: one for one in labels(folder).values() if one.outline}
    assert {bounds: one.state for bounds, one in outlined.items()} == {
        (10, 10, 40): "accepted",
        (70, 70, 96): "proposed",
    }
    assert {(one.outline_state, one.outlined_by) for one in outlined.values()} == {("proposed", "scarp")}
    assert yaop.load_proposals(folder, predictions).outlines == 0
    assert yaop.accept_proposals(folder, shapes="boxes").outlines == true_outlines(folder) == 0
    assert yaop.accept_proposals(folder).outlines == true_outlines(folder) == 2


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    return rendered_dataset(tmp_path_factory.mktemp("scene"))


@pytest.mark.parametrize(("decide", "marks"), [("accept", ("triangles", True)), ("dismiss", (None, None))])
def test_an_outline_in_a_view_reaches_its_site_which_follows_the_decision(surveyed, tmp_path, model, decide, marks):
    folder = shutil.copytree(surveyed, tmp_path / "set")
    with yaop.edit_dataset(folder) as dataset:
        true = next(one for one in dataset.labels if dataset.images.by_id[one.image_id].name == "plain_0_45.jpg")
        dataset.labels = Table.of(type(true), [replace(true, id=1, origin="drawn", site_id=None, outline=None)])
        dataset.sites = dataset.sites.without(dataset.sites.column("id"))
    done = yaop.outline(folder)
    others = [label for label in labels(folder).values() if label.id != 1]
    assert done.boxes_proposed == len(others) >= 3
    assert {(one.state, one.outline_state, one.outlined_by) for one in others} == {
        ("proposed", "proposed", "triangles")
    }
    getattr(yaop, f"{decide}_proposals")(folder, labels=[1])
    (site,) = yaop.open_dataset(folder).sites
    assert (site.outlined_by, site.outline_accepted) == marks
    assert corners_of(labels(folder)[1]) == corners_of(true)


def test_an_inventorys_boxes_get_its_outlines_and_not_the_models(surveyed, tmp_path, model):
    folder, before = shutil.copytree(surveyed, tmp_path / "set"), labels(surveyed)
    with yaop.edit_dataset(folder) as dataset:
        dataset.labels = dataset.labels.upsert(replace(label, outline=None) for label in dataset.labels)
    whole = {key: label for key, label in before.items() if not label.crowd}
    assert (yaop.outline(folder).from_sites, model.prompts) == (len(whole), 0)
    yaop.accept_proposals(folder)
    assert whole.items() <= labels(folder).items()
