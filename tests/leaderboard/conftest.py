import pytest

from tests.leaderboard.detectors import committed_dataset, finding
from yaop.leaderboard.boards import new_board
from yaop.leaderboard.submitting import submit


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    return committed_dataset(tmp_path_factory.mktemp("board") / "dataset")


@pytest.fixture
def board(dataset, tmp_path):
    return new_board(dataset, tmp_path / "boards" / "open", labels="published").folder


@pytest.fixture
def held_board(dataset, tmp_path):
    return new_board(dataset, tmp_path / "boards" / "held").folder


@pytest.fixture
def predictions(dataset, tmp_path):
    return finding(dataset, 12, tmp_path / "test.json")


@pytest.fixture
def submission(board, predictions):
    return submit(board, predictions, name="Model A", min_score=0.5).folder
