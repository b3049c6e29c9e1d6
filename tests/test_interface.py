"""What a release made public still works. releases/ records each one: never rewrite those files."""

import json
import pkgutil

import pytest

from support import ROOT, interface

RELEASES = {path.stem: json.loads(path.read_text()) for path in sorted((ROOT / "tests/releases").glob("*.json"))}
assert RELEASES
# On Atari, None stands for the old default, which had no effect on any other env.
SAME_MEANING = [("frame_stack", "4", "None"), ("clip_rewards", "True", "None")]
# A recipe's default may get better, if saved runs keep theirs. test_formats.py checks that they do.
BETTER_DEFAULTS = [("dueling", "False", "True")]
POSITIONAL = ("positional_only", "positional_or_keyword")


def breaks(then, now, allowed=SAME_MEANING):
    """The ways in which a call that suited the parameters `then` could fail, or mean something else, `now`."""
    then, now = ({each.split()[0]: each.split(" ", 2)[1:] for each in side} for side in (then, now))
    before, after = ([name for name, (kind, *_) in side.items() if kind in POSITIONAL] for side in (then, now))
    found = [f"the order is {after}"] * (after[: len(before)] != before)
    for name, (kind, *default) in then.items():
        if name not in now or (kind.startswith("var") and now[name][0] != kind):
            found.append(f"{name} is gone")
        elif default and now[name][1:] != default and (name, *default, *now[name][1:]) not in allowed:
            found.append(f"the default of {name} is {now[name][1:]}")
    new = [name for name, (kind, *default) in now.items() if name not in then and not default and "var" not in kind]
    return found + [f"{name} is required" for name in new]


@pytest.mark.parametrize(
    ("now", "broken"),
    [
        (["a positional_or_keyword", "b keyword_only 1", "c keyword_only 2"], False),
        (["c positional_or_keyword 0", "a positional_or_keyword 0", "b keyword_only 1"], True),
        (["a positional_or_keyword", "b keyword_only 2"], True),
        (["a positional_or_keyword"], True),
        (["a positional_or_keyword", "b keyword_only 1", "c keyword_only"], True),
    ],
)
def test_the_comparison_tells_a_break_from_an_addition(now, broken):
    assert bool(breaks(["a positional_or_keyword", "b keyword_only 1"], now)) == broken


@pytest.mark.parametrize("release", RELEASES)
def test_every_released_name_takes_the_calls_that_it_took(release):
    faults = {}
    for path, then in RELEASES[release]["names"].items():
        value = pkgutil.resolve_name(path)
        allowed = SAME_MEANING + BETTER_DEFAULTS * path.startswith("parlkit.recipes:")
        if then is not None and (found := breaks(then, interface.parameters(value), allowed)):
            faults[path] = found
    assert not faults


@pytest.mark.parametrize("release", RELEASES)
def test_every_released_flag_is_still_there(release):
    missing = {name: set(flags) - set(interface.flags(name)) for name, flags in RELEASES[release]["flags"].items()}
    assert not any(missing.values()), missing


@pytest.mark.parametrize("release", RELEASES)
def test_every_released_preset_is_still_there_and_the_published_ones_are_unchanged(release):
    for name, then in RELEASES[release]["presets"].items():
        now = interface.preset(*name.split(), ROOT / "tests/formats/v1/temperature.hdf5")
        if then and "frame_stack" in then and "Pong" not in then["env"]:
            then = then | {"frame_stack": 1, "clip_rewards": False}  # as they were in effect
        assert then is None or then.items() <= now.items(), name
