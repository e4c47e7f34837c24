import shutil
from pathlib import Path

STORED = Path(__file__).parents[1] / "dataset" / "format-1"


def test_an_argument_in_another_encoding_gets_a_message(tmp_path, cli):
    dataset = shutil.copytree(STORED, tmp_path / "dataset")
    outcome = cli(
        "field", "export", dataset, "-o", tmp_path / "caf\udce9", "--status", "confirmed,unverified", "--json"
    )
    assert (outcome.status, "not UTF-8" in outcome.err) == (2, True)
