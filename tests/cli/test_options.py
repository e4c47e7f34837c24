"""An option means the same in every command, and is a keyword of the command's function."""

import inspect
import re
from collections import defaultdict
from pathlib import Path
from typing import get_args, get_origin

import pytest

import yaop
from tests.cli.commands import COMMANDS

REFERENCE = (Path(__file__).parents[2] / "docs/reference.md").read_text(encoding="utf-8")
FUNCTIONS = {
    command: getattr(yaop, function)
    for commands, functions in re.findall(r"^\| (`.*?`) \| (`.*?`)[; ].*\| \[.*\|$", REFERENCE.split("| Also")[0], re.M)
    for command, function in zip(re.findall("`(.*?)`", commands), re.findall("`(.*?)`", functions), strict=False)
}
# Python has no keyword `from`, and takes one mapping where the command line takes several options.
RENAMED = {"from": "start", "set": "settings", "train_area": "areas", "val_area": "areas", "test_area": "areas"}
# These change only what is printed, or the exit status; or they go to `decide`.
COMMAND_ONLY = {"score": {"breakdowns"}, "qa": {"top", "strict", "dismiss", "accept", "fix", "reopen", "reason"}}
PYTHON_ONLY = {"proposals accept": {"labels", "unseen"}, "proposals dismiss": {"labels", "unseen"}}
# One idea, which each command puts in its own words.
OWN_WORDS = {"--credit", "--crs", "--format", "--imagery", "--licence", "--min-score", "--output", "--predictions"}
OWN_WORDS |= {"--range", "--replace", "--shapes", "--split", "--strict", "--tag", "--title", "--truth", "--val"}
OWN_WORDS |= {"--views"}
# A range may be `fit` only where there are sites, and a form is typed in one of two systems.
OWN_TYPE = {"--range", "--crs"}


def options_of(command):
    return [each for each in command.params if each.param_type_name == "option" and each.opts != ["--json"]]


def keywords_of(function):
    found = dict(inspect.signature(function).parameters)
    if (rest := found.pop("choice", None)) is not None:
        names = get_args(rest.annotation)[0].__annotations__
        found |= {name: inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in names}
    return found


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_and_its_function_take_the_same_things(name):
    command, keywords = COMMANDS[name], keywords_of(FUNCTIONS[name])
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    taken = set(list(keywords)[: len(arguments)])
    for argument, keyword in zip(arguments, keywords, strict=False):
        assert argument.name == keyword or {argument.name, keyword} == {"dataset", "folder"}
    for option in options_of(command):
        word = option.opts[0].removeprefix("--").replace("-", "_")
        if word in COMMAND_ONLY.get(name, ()):
            continue
        spellings = {RENAMED.get(word, word), *(f"{word}_{unit}" for unit in ("m", "deg", "px"))}
        spellings |= {f"{word}s"} if option.multiple else set()
        assert spellings & keywords.keys(), f"{option.opts[0]} has no keyword"
        (keyword,) = spellings & keywords.keys()
        taken.add(keyword)
        default = keywords[keyword].default
        assert option.required == (default is inspect.Parameter.empty) or keyword == "output"
        if not option.required:
            assert spelt(option.default) == spelt(default), f"{option.opts[0]} has another default"
    assert keywords.keys() - taken == PYTHON_ONLY.get(name, set())
    assert "--json" in [each.opts[0] for each in command.params]


def spelt(default):
    if isinstance(default, tuple):
        return "x".join(map(str, default)) or None
    return f"{default:g}" if isinstance(default, int | float) else default


def kind_of(option):
    """`float` for `list[float]`, and `Literal` for any choice of words."""
    annotation = option.type_descriptor.annotation
    return get_args(annotation)[0] if option.multiple else get_origin(annotation) or annotation


def test_an_option_has_the_same_flags_type_and_help_in_every_command():
    seen = defaultdict(set)
    for command in COMMANDS.values():
        for option in options_of(command):
            name = option.opts[0]
            assert option.help, f"{name} of {command.name} has no help"
            seen[name, "flags"].add(tuple(option.opts))
            seen[name, "type"].add(None if name in OWN_TYPE else kind_of(option))
            seen[name, "help"].add(None if name in OWN_WORDS else option.help)
    assert {key: values for key, values in seen.items() if len(values) > 1} == {}
