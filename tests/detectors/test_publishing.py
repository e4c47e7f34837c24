import pytest

import yaop
from tests.detectors.tiny import BY_COLOUR
from tests.hub_server import hub  # noqa: F401
from yaop.detectors.publishing import push_model
from yaop.errors import InputError

pytestmark = pytest.mark.usefixtures("hub")


def test_a_pushed_model_is_private_has_a_card_and_predicts_the_same_by_name(cli, model, dataset, tmp_path):
    from huggingface_hub import HfApi, ModelCard

    pushed = cli("push-model", model, "lab/slides", "--licence", "AGPL-3.0", "--json").json
    card = ModelCard.load("lab/slides")
    assert pushed["private"]
    assert "samples.jpg" not in HfApi().list_repo_files("lab/slides")
    assert (card.data.license, card.data.pipeline_tag) == ("agpl-3.0", "object-detection")
    assert "8, synthetic" in card.text
    expected = yaop.predict(model, dataset, split="test").boxes.xyxy
    for name in (pushed["name"], "lab/slides"):
        assert (yaop.predict(name, dataset, split="test").boxes.xyxy == expected).all()


def test_a_public_repository_is_not_pushed_to_by_default(dataset, tmp_path):
    fixed = yaop.train("fixed-box", dataset, tmp_path / "fixed")
    assert not push_model(fixed, "lab/open", public=True).private
    with pytest.raises(InputError, match="is a public repository"):
        push_model(fixed, "lab/open")


def test_a_fusion_that_runs_a_local_file_is_neither_pushed_nor_loaded_from_the_hub(dataset, tmp_path):
    from huggingface_hub import HfApi

    settings = {"model.members": ["fixed-box", BY_COLOUR]}
    hybrid = yaop.train("hdl-wbf", dataset, tmp_path / "hybrid", preset="cpu", settings=settings)
    with pytest.raises(InputError, match="not within it"):
        push_model(hybrid, "lab/hybrid")
    HfApi().create_repo("lab/hybrid")
    HfApi().upload_folder(repo_id="lab/hybrid", folder_path=hybrid.folder)
    with pytest.raises(InputError, match="may use only its own files"):
        yaop.predict("hf://lab/hybrid", dataset)
