import pytest

import yaop
from tests.builders import make_dataset
from tests.detectors.tiny import YOLO


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    return make_dataset(tmp_path_factory.mktemp("detectors") / "dataset", size=64, classes=("soil", "rock"))


@pytest.fixture(scope="session")
def model(dataset):
    """A YOLOv5n after four steps."""
    return yaop.train("yolov5", dataset, dataset.with_name("model"), preset="quick", epochs=2, settings=YOLO).folder
