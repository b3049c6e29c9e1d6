"""Every name, keyword, flag and preset that the guides and examples use is there, and so are those of each release.

releases/ records what each release's guides used, and its published presets. Never rewrite those files.
"""

import inspect
import json
import pkgutil
from functools import cache

import pytest

from parlkit.recipes.registry import BUILT_IN
from parlkit.settings.base import fields_of

from support import interface
from support.runs import ROOT

RELEASES = {path.stem: json.loads(path.read_text()) for path in sorted((ROOT / "tests/releases").glob("*.json"))}
assert RELEASES
OF_OTHER_PROGRAMS = {"--gym"}  # of `python -m parlkit.compat`
flags_of = cache(interface.flags)


@pytest.fixture(scope="module", params=["today", *RELEASES])
def shown(request):
    return RELEASES.get(request.param) or interface.shown()


def fault_of(path, words):
    """Why the name, or a call of it with these keywords and counts of positional arguments, would fail."""
    owner, _, name = path.rpartition(".")
    try:
        holder = pkgutil.resolve_name(owner) if owner else None
        if inspect.isclass(holder) and name in fields_of(holder):
            return None
        value = pkgutil.resolve_name(path)
        own = [None] if inspect.isclass(holder) and inspect.isfunction(vars(holder).get(name, value)) else []
        for word in () if inspect.isclass(value) and issubclass(value, Exception) else words:
            arguments, keywords = ([None] * int(word), {}) if word.isdigit() else ([], {word: None})
            inspect.signature(value).bind_partial(*own, *arguments, **keywords)
    except (AttributeError, ImportError, TypeError) as error:
        return str(error)
    return None


def test_a_lost_name_or_argument_is_found():
    uses = interface.Uses()
    uses.read_program("from parlkit.schedules import Linear, Gone\nLinear(1, 0, stpes=9), Gone, parlkit.load('run')")
    faulty = {path for path, words in uses.names.items() if fault_of(path, words)}
    assert faulty == {"parlkit.schedules.Linear", "parlkit.schedules.Gone"}
    assert fault_of("parlkit.schedules.Linear", ["9"])


def test_every_name_takes_the_calls_that_are_shown(shown):
    assert len(shown["names"]) > 100
    assert not {path: fault for path, words in shown["names"].items() if (fault := fault_of(path, words))}


def test_every_flag_is_there_for_the_command_that_it_is_shown_with(shown):
    missing = {}
    for command, flags in shown["flags"].items():
        commands = interface.COMMANDS if command == interface.ANY else [command]
        missing[command] = set(flags).difference(OF_OTHER_PROGRAMS, *map(flags_of, commands))
    assert not {command: flags for command, flags in missing.items() if flags}


def test_every_preset_is_there_for_the_algorithm_that_it_is_shown_with(shown):
    for algorithm, names in shown["presets"].items():
        recipes = [BUILT_IN[algorithm]] if algorithm in BUILT_IN else BUILT_IN.values()
        presets = {each for cls in recipes for name in cls.presets for each in (name, name.partition("-")[0])}
        assert set(names) <= presets | {"auto"}, algorithm


@pytest.mark.parametrize("name", interface.MODULES)
def test_every_public_class_and_function_has_a_docstring_and_a_reference_page(name):
    module = pkgutil.resolve_name(name)
    values = [getattr(module, each) for each in interface.public_names(module) if not each.startswith("_")]
    assert not [each for each in values if (inspect.isclass(each) or inspect.isfunction(each)) and not each.__doc__]
    assert f"reference/{name}.md" in (ROOT / "mkdocs.yml").read_text(encoding="utf-8")


def test_the_published_presets_are_unchanged():
    now = interface.published_presets()
    for release in RELEASES.values():
        for name, then in release["published"].items():
            taken = then.keys() - BUILT_IN[name.split()[0]].omits.keys()
            assert {each: then[each] for each in taken}.items() <= now[name].items(), name
