import pytest

import yaop


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "dataset"


@pytest.fixture
def load(source, out):
    """Imports `source`, or a path in it, into `out`."""
    return lambda part="", **options: yaop.import_dataset(source / part, out, **options)
