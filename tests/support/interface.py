"""What the guides, the README and the examples use of parlkit, as plain data.

To record a release: python tests/support/interface.py tests/releases/VERSION.json
"""

import argparse
import ast
import json
import re
import sys
from collections import defaultdict
from pathlib import Path

from parlkit import recipes
from parlkit.cli.commands import build_parser
from parlkit.recipes.registry import BUILT_IN

ROOT = Path(__file__).parents[2]
PACKAGES = "agents algorithms cli compat datasets distributed engine envs models recipes replay schedules sweeps"
MODULES = ["parlkit", *(f"parlkit.{name}" for name in PACKAGES.split())]
MODULES += ["parlkit.training", "parlkit.algorithms.advantages", "parlkit.algorithms.losses", "parlkit.recipes.groups"]
COMMANDS = [f"{command} {name}" for command in ("train", "sweep") for name in BUILT_IN]
COMMANDS += ["eval", "collect", "inspect", "export", "plot"]
ANY = "any command"
_OTHER_PROGRAM = re.compile(r"\b(python3?|pip|visualdl|tensorboard|ray|pytest|git|uv) |benchmarks/|\.py ")
_FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*[a-z\d]\b")


def public_names(module):
    if hasattr(module, "__all__"):
        return sorted(module.__all__)
    return [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]


def flags(command):
    words = command.split()
    parser = build_parser(words)
    for word in words:
        parser = next(each for each in parser._actions if isinstance(each, argparse._SubParsersAction)).choices[word]
    return set(parser._option_string_actions)


def published_presets():
    """The settings that each `reference` preset comes to."""
    found = {}
    for algorithm, cls in BUILT_IN.items():
        data = {"data": [str(ROOT / "tests/formats/v1/temperature.hdf5")]} if cls.unit == "updates" else {}
        for name in [name for name in cls.presets if name.startswith("reference")]:
            values = vars(recipes.resolve(cls, {"preset": name} | data))
            found[f"{algorithm} {name}"] = json.loads(json.dumps(values | dict.fromkeys(data, ())))
    return found


class Uses:
    """Each table maps a subject to the words that are used with it.

    Attributes:
        names: a dotted name, with the keywords of its calls, and as digits, their counts of positional arguments.
        flags: a command, with its flags. Those that a sentence names alone are under `ANY`.
        presets: an algorithm, or `ANY`, with the names of its presets.
    """

    def __init__(self):
        self.names, self.flags, self.presets = defaultdict(set), defaultdict(set), defaultdict(set)

    def read_page(self, text):
        blocks = re.findall(r"```(\w*)\n(.*?)```", text, re.DOTALL)
        self.read_program("\n".join(code for language, code in blocks if language == "python"))
        spans = re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", text, flags=re.DOTALL))
        for line in [*spans, *(line for language, code in blocks if language == "sh" for line in code.splitlines())]:
            self.read_words(line)

    def read_words(self, line):
        if match := re.match(r"parlkit(\.\w+)+", line):
            self.names[match[0]].update()
        command = next((each for each in COMMANDS if f"{line} ".startswith(f"parlkit {each} ")), ANY)
        if command == ANY and (_OTHER_PROGRAM.search(line) or ".py:" in line):  # a user's recipe has flags of its own
            return
        self.flags[command].update("--" + flag[2:].replace("-", "_") for flag in _FLAG.findall(line))
        algorithm = command if command == ANY else command.split()[-1]
        for name in re.findall(r"--preset ([a-z][\w-]*)", line):
            self.presets[algorithm].add(name)

    def read_program(self, code):
        nodes, known = list(ast.walk(ast.parse(code))), {"parlkit": "parlkit"}

        def path_of(node):
            if isinstance(node, ast.Attribute):
                return (owner := path_of(node.value)) and f"{owner}.{node.attr}"
            return known.get(node.id) if isinstance(node, ast.Name) else None

        for node in nodes:
            if isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] == "parlkit":
                known |= {each.asname or each.name: f"{node.module}.{each.name}" for each in node.names}
        for node in [node for node in nodes if isinstance(node, ast.Call)]:
            if path_of(node.func) == "parlkit.cli.parse_settings" and (recipe := path_of(node.args[0])):
                known["settings"] = recipe  # as every script calls them
        for path in filter(None, map(path_of, nodes)):
            self.names[path].update()
        for node in [node for node in nodes if isinstance(node, ast.Call) and path_of(node.func)]:
            self._read_call(path_of(node.func), node)

    def _read_call(self, path, call):
        keywords = {each.arg: each.value for each in call.keywords if each.arg}
        self.names[path].update(keywords, [str(len(call.args))])
        algorithm = getattr(call.args[0], "value", None) if call.args else None
        if path in ("parlkit.train", "parlkit.sweep") and algorithm in BUILT_IN:
            command = f"{path.rpartition('.')[2]} {algorithm}"
            self.flags[command].update(f"--{name}" for name in keywords.keys() - {"experience"})
            if isinstance(keywords.get("preset"), ast.Constant):
                self.presets[algorithm].add(keywords["preset"].value)


def shown():
    """The pages of results are left out, since they give the commands of benchmarks."""
    uses = Uses()
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *(ROOT / "docs/algorithms").glob("*.md")]:
        if page.stem not in ("api", "architecture", "results", "speed"):
            uses.read_page(page.read_text(encoding="utf-8"))
    for script in (ROOT / "examples").rglob("*.py"):
        uses.read_program(script.read_text(encoding="utf-8"))
    return {title: {key: sorted(table[key]) for key in sorted(table)} for title, table in vars(uses).items()}


if __name__ == "__main__":
    lines = {
        title: ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        for title, entries in (shown() | {"published": published_presets()}).items()
    }
    Path(sys.argv[1]).write_text(
        "{" + ",\n".join(f'"{title}": {{\n{text}\n}}' for title, text in lines.items()) + "}\n"
    )
