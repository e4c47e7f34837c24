"""Pin the demo's board to a new version of its dataset, and submit each stored submission's own boxes again.

Run it after a change to the hash of the demo's dataset. The images must be the same, since nothing is trained again.

    yaop demo
    python leaderboard/pin_demo.py yaop-demo/dataset@v1
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import yaop

BOARD = Path(__file__).parent / "boards" / "demo"
BOARD_TEXT = ("title", "description", "obtain", "submit_to", "reference")
ABOUT_MODEL = ("name", "link", "licence", "parameters", "extra_data", "hardware", "images_per_second")


def read_json(path: Path) -> Any:
    """Return the content of a JSON file."""
    return json.loads(path.read_bytes())


def main() -> None:
    """Replace the board, and print which figures of each submission have changed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    dataset, board = parser.parse_args().dataset, read_json(BOARD / "board.json")
    with tempfile.TemporaryDirectory() as scratch:
        new = Path(scratch) / BOARD.name
        yaop.new_board(dataset, new, labels="published", **{key: board[key] for key in BOARD_TEXT})
        for old in sorted((BOARD / "submissions").iterdir()):
            about = {key: read_json(old / "submission.json")[key] for key in ABOUT_MODEL}
            folder, val = new / "submissions" / old.name, old / "validation.parquet"
            yaop.submit(new, old / "predictions.parquet", val=val, dataset=dataset, output=folder, **about)
            before, after = read_json(old / "scores.json"), read_json(folder / "scores.json")
            changed = [key for key in before if before[key] != after.get(key)]
            print(f"{old.name}: {'changed in ' + ', '.join(changed) if changed else 'the same scores'}")
        shutil.rmtree(BOARD)
        shutil.copytree(new, BOARD)


if __name__ == "__main__":
    main()
