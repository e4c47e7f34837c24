"""The tests' stand-in for the Hub, with each size's release. It prints the environment that leads to it."""

import json
import sys
from pathlib import Path

from benchmarks.speed.everything.jobs import IMAGES
from tests.hub_server import Hub, Repo


class _Forgetful(Hub):
    def _upload(self, entry):
        """Asks for every file, or a second push of the same images would send none."""
        self.large_files.pop(entry["oid"], None)
        return super()._upload(entry)


def serve(work: Path) -> None:
    """Serve until stopped."""
    # The client's cache is a relative path, so that each run has its own.
    hub = _Forgetful(Path("cache", "hub"))
    for size in IMAGES:
        release = work / size / "release"
        files = {path.relative_to(release).as_posix(): path for path in release.rglob("*") if path.is_file()}
        repo = hub.repos[f"datasets/us/{size}"] = Repo(private=True)
        repo.tags["v1"] = repo.add("v1", {name: path.read_bytes() for name, path in files.items()}).sha
    # Left in, it would empty other libraries' caches too, such as matplotlib's list of fonts.
    del hub.environment["XDG_CACHE_HOME"]
    print(json.dumps(hub.environment), flush=True)
    hub.serve_forever()


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
