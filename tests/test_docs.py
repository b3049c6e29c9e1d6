"""The manual's Python and commands run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import parlkit
from parlkit.cli.commands import build_parser
from parlkit.engine import Engine

from support.runs import COMPILES, ROOT, assert_compiled, needs_compiler, run_cli, run_python

PAGES = [ROOT / "README.md", ROOT / "README.zh.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
WALKS = [ROOT / "README.md", ROOT / "docs/tutorial.md"]  # each of their steps builds on those before
OWN_ENV, CONTROLLER = ROOT / "docs/own-env.md", ROOT / "docs/controller.md"


def blocks(page):
    return re.findall(r"```(python|sh)\n(.*?)```", page.read_text(), re.DOTALL)


def commands(script):
    return [shlex.split(line, comments=True)[1:] for line in script.splitlines() if line.startswith("parlkit ")]


SNIPPETS = {
    f"{page.name}-{number}": code
    for page in PAGES
    for number, (language, code) in enumerate(blocks(page))
    if language == "python" and page not in (*WALKS, OWN_ENV, CONTROLLER) and ".zh" not in page.name
}


@pytest.mark.parametrize("name", SNIPPETS)
def test_a_snippet_runs_compiled(name):
    if "parlkit.compat" in SNIPPETS[name]:  # it changes the whole process
        run_python("-c", f"import support.runs\nwith support.runs.assert_compiled(): exec({SNIPPETS[name]!r})")
        return
    with assert_compiled():
        exec(compile(SNIPPETS[name], name, "exec"), {"__name__": "__main__"})


@needs_compiler
def test_that_check_notices_a_function_that_runs_eagerly():
    with pytest.raises(AssertionError, match="1 of 2 functions"), assert_compiled():
        for mode in ("eager", "compiled"):
            Engine(mode).function(lambda x: x + 1)(np.ones(2))


@pytest.mark.parametrize("page", WALKS, ids=lambda page: page.name)
def test_a_page_can_be_followed_from_top_to_bottom(page, capsys):
    Path("examples").symlink_to(ROOT / "examples")
    shorter = {"train": ["--steps=1100", "--eval_every=1100", "--final_episodes=1"], "eval": ["--episodes=1"]}
    for language, code in blocks(page):
        if language == "python":
            exec(code, {})
        for words in commands(code):
            if COMPILES or words[0] != "export":
                status, _, err = run_cli(capsys, *words, *shorter.get(words[0], ()))
                assert status == 0, err


@pytest.mark.parametrize("page", WALKS, ids=lambda page: page.name)
def test_a_translation_has_the_same_code_and_the_same_decimals(page):
    both = page, page.with_suffix(".zh.md")
    assert blocks(both[0]) == blocks(both[1])
    english, chinese = (set(re.findall(r"\d+[.,]\d+|\d+%", each.read_text(encoding="utf-8"))) for each in both)
    assert english == chinese


def followed(page, capsys):
    """The output of its last file, which is served without Paddle."""
    for language, code in blocks(page):
        if language == "python":
            (file := Path(code.split()[1])).write_text(code)  # it opens with its file's name
        for words in commands(code):
            status, _, err = run_cli(capsys, *words)
            assert status == 0 and "warning" not in err, err
    bare = f"import sys; sys.modules.update(paddle=None, parlkit=None, gymnasium=None); import {file.stem}"
    return run_python("-c", bare)[0]


@needs_compiler
def test_the_tutorial_goes_from_an_env_in_its_own_units_to_a_policy_served_without_paddle(capsys):
    temperatures = re.findall(r"([\d.]+) inside", followed(OWN_ENV, capsys))
    assert list(map(float, temperatures)) == pytest.approx([21, 21], abs=1)


@needs_compiler
def test_the_tutorial_goes_from_a_pid_to_a_better_policy_within_its_limit(capsys):
    cool, warm = map(float, re.findall(r"([\d.]+) kW", followed(CONTROLLER, capsys)))
    gain, cost = parlkit.compare("runs/store", "store:PID", "store:Store").differences
    assert cool < warm and gain.low > 0.05 * abs(gain.second) and cost.first <= 0.02


def test_the_sample_log_is_read_as_it_stands():
    Path("log.csv").write_text(re.search(r"```text\n(.*?)```", (ROOT / "docs/offline.md").read_text(), re.DOTALL)[1])
    data = parlkit.datasets.load("log.csv")
    assert (len(data), data.spaces.observation.shape, data.spaces.action.n) == (2, (2,), 2)


def test_every_command_in_the_manual_parses():
    Path("examples").symlink_to(ROOT / "examples")
    lines = [words for page in PAGES for _, code in blocks(page) for words in commands(code)]
    assert len(lines) > 30
    for words in lines:
        assert "--help" in words or build_parser(words).parse_args(words).run_command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_name_files_and_headings_that_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
