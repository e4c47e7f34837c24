"""The manual is true: its commands run, its links lead somewhere, and it names all that is public."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

import yaop
from yaop.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    [*ROOT.glob("*.md")]
    + [
        page
        for top in ("docs", "annotations", "benchmarks", "capture", "leaderboard")
        for page in (ROOT / top).rglob("*.md")
    ]
)


def demo_commands(page):
    """The commands of the page's `sh` blocks, less those blocks that need real data or make the demo."""
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    blocks = [block for block in blocks if "yaop-demo/" in block and not re.search(r"\bdata/|yaop demo|python", block)]
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def test_the_commands_of_every_page_run_on_the_demo(tmp_path, monkeypatch, cli):
    demo = yaop.run_demo(tmp_path / "demo", small=True, minutes=0.1)
    assert list(demo.scores) == ["fixed-box", "yolov5"]
    failures, count = [], 0
    for number, page in enumerate(filter(demo_commands, PAGES)):
        shutil.copytree(tmp_path / "demo", tmp_path / str(number) / "yaop-demo")
        monkeypatch.chdir(tmp_path / str(number))
        for program, *arguments in demo_commands(page):
            count += 1
            if [program, arguments[0]] == ["cp", "-r"]:
                shutil.copytree(*arguments[1:])
            elif (outcome := cli(*arguments)).status:
                failures.append(f"{page.name}: {program} {shlex.join(arguments)}\n{outcome.err}")
    assert count > 40
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_and_python_names_exist(page):
    text = page.read_text(encoding="utf-8")
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    assert set(re.findall(r"\byaop\.(\w+)[(`]", text)) - {"json"} <= set(yaop.__all__)


def command_names(group, prefix=""):
    for name, command in group.commands.items():
        yield from command_names(command, f"{prefix}{name} ") if hasattr(command, "commands") else [prefix + name]


def test_the_reference_has_every_command_and_public_name():
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    names = [*command_names(typer.main.get_command(app)), *yaop.__all__]
    assert [name for name in names if f"`{name}`" not in reference] == []
    assert all(getattr(yaop, name).__doc__ for name in yaop.__all__)
