"""The manual is true: its commands run, its links lead somewhere, and it names all that is public."""

import ast
import inspect
import re
import shlex
import shutil
from pathlib import Path

import pytest

import yaop
from tests.cli.commands import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    [*ROOT.glob("*.md")]
    + [
        page
        for top in ("docs", "annotations", "benchmarks", "capture", "leaderboard")
        for page in (ROOT / top).rglob("*.md")
    ]
)
FLAGS = {
    name: {"--help", *(flag for each in command.params for flag in each.opts + each.secondary_opts)}
    for name, command in COMMANDS.items()
}
GROUPS = {name.split()[0] for name in COMMANDS if " " in name}
FLAG = r"(?<![\w-])(?:--[a-z][a-z0-9-]*|-[a-z]\b)"
SLOW = "yaop (train|benchmark|survey|dataset group)|python"
OF_OTHER_PROGRAMS = {"--bidx", "--python", "--scheduler-file", "--units"}

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def blocks(page):
    """Each fenced block's language and text."""
    text = page.read_text(encoding="utf-8").replace("\\\n", " ")
    return re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def shell_lines(block):
    return [words for line in block.splitlines() if (words := shlex.split(line, comments=True))]


def run_blocks(page, chosen, cli):
    """Run blocks in the working folder, and say how many commands that was."""
    count = 0
    for language, block in chosen:
        if language == "python":
            exec(compile(block, page, "exec"), {"yaop": yaop})
            continue
        for program, *arguments in shell_lines(block):
            count += 1
            if [program, arguments[0]] == ["cp", "-r"]:
                shutil.copytree(*arguments[1:])
            else:
                assert program == "yaop"
                outcome = cli(*arguments)
                assert not outcome.status, f"{page.name}: yaop {shlex.join(arguments)}\n{outcome.err}"
    return count


def demo_blocks(page):
    """Those that need nothing but the demo. The App has tests of its own."""
    return [
        (language, block)
        for language, block in blocks(page)
        if language in ("sh", "python")
        and re.search("yaop-demo/|import numpy", block)
        and not re.search(r"\bdata/|yaop demo|python|yaop\.labelling", block)
    ]


def test_the_commands_of_every_page_run_on_the_demo(tmp_path, monkeypatch, cli):
    demo = yaop.run_demo(tmp_path / "demo", small=True, minutes=0.1)
    assert list(demo.scores) == ["fixed-box", "yolov5"]
    count = 0
    for number, page in enumerate(filter(demo_blocks, PAGES)):
        shutil.copytree(tmp_path / "demo", tmp_path / str(number) / "yaop-demo")
        monkeypatch.chdir(tmp_path / str(number))
        count += run_blocks(page, demo_blocks(page), cli)
    assert count > 40


def test_the_quick_commands_on_real_data_run(real_data, tmp_path, monkeypatch, cli):
    count = 0
    for number, page in enumerate(PAGES):
        chosen = [
            (language, re.sub(r"(?<= )data/", f"{shlex.quote(real_data.as_posix())}/", block))
            for language, block in blocks(page)
            if language == "sh" and " data/" in block and not re.search(SLOW, block)
        ]
        (tmp_path / str(number)).mkdir()
        monkeypatch.chdir(tmp_path / str(number))
        count += run_blocks(page, chosen, cli)
    assert count > 5


def command_of(words):
    return " ".join(words[: 2 if words[0] in GROUPS else 1])


def untrue(line):
    """What a command line names that does not exist. It comes without the program, and may have placeholders."""
    name = command_of(line.split())
    if name not in FLAGS:
        return [] if name in GROUPS or name.isupper() or name in ("--help", "--version") else [f"yaop {name}"]
    return [f"{name} {flag}" for flag in re.findall(FLAG, line) if flag not in FLAGS[name]]


def quoted_commands(text):
    """Those between backticks, where `yaop` may be left out before a command's name."""
    for span in re.findall(r"`([^`]+)`", text):
        if span.startswith("yaop "):
            yield span.removeprefix("yaop ")
        elif span.split() and (command_of(span.split()) in FLAGS or (span.split()[0] in GROUPS and "=" not in span)):
            yield span


@every_page
def test_every_command_and_option_that_a_page_names_exists(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)
    lines = [*quoted_commands(prose)]
    for language, block in blocks(page):
        lines += re.findall(r"(?:^ *|\$ |bin/)yaop ([^&|#\n]+)", block, re.MULTILINE)
        for program, *words in shell_lines(block) if language == "sh" else ():
            if program == "yaop" and (name := command_of(words)) in COMMANDS:
                COMMANDS[name].make_context(name, words[len(name.split()) :])
    assert [fault for line in lines for fault in untrue(line)] == []
    if "python " not in prose and page.parent.name != "results":
        alone = set(re.findall(r"`(--[a-z][a-z0-9-]*)", prose)) - {"--version", "--data"}
        assert alone - set().union(*FLAGS.values()) == set()


def test_every_command_and_option_that_a_message_names_exists():
    texts = [path.read_text(encoding="utf-8") for path in (ROOT / "yaop").rglob("templates/*.md")]
    for path in (ROOT / "yaop").rglob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        texts += [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    lines = [line for text in texts for line in re.findall(r"(?:`|^)yaop ([a-z][^`\n]*)(?:`|(?<=-o ).*)", text, re.M)]
    assert len(lines) > 20
    assert [fault for line in lines for fault in untrue(line)] == []
    # Text with no space in it is an argument for another program, such as mongod.
    named = {flag for text in texts if " " in text for flag in re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*", text)}
    assert named - set().union(*FLAGS.values()) - OF_OTHER_PROGRAMS == set()


@every_page
def test_links_and_python_calls_exist(page):
    text = page.read_text(encoding="utf-8")
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    assert set(re.findall(r"\byaop\.(\w+)[(`]", text)) - {"json"} <= set(yaop.__all__)
    for language, block in blocks(page):
        for node in ast.walk(ast.parse(block)) if language == "python" else ():
            if isinstance(node, ast.Call) and (called := re.fullmatch(r"yaop\.(\w+)", ast.unparse(node.func))):
                inspect.signature(getattr(yaop, called[1])).bind(*node.args, **{each.arg: 0 for each in node.keywords})


@every_page
def test_links_to_headings_lead_to_one(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text(encoding="utf-8")):
        headings = re.findall(r"^#+ (.*)", (page.parent / (target or page.name)).read_text(encoding="utf-8"), re.M)
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], target


def test_the_reference_has_every_command_and_public_name():
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert [name for name in [*COMMANDS, *yaop.__all__] if f"`{name}`" not in reference] == []
    assert all(getattr(yaop, name).__doc__ for name in yaop.__all__)
