"""Writes the program of a seed, as Python source.

A program defines `learner`, with a `model` and a `loss(obs, index, y)`, and `between(update)`, which changes its state.
"""

import random
from textwrap import indent
from typing import NamedTuple

from fuzzing import state, vocabulary

UPDATES = 30
DETERMINISTIC, DYNAMIC, PADDLE_DRAWS, PYTHON_DRAWS = "deterministic", "dynamic", "Paddle draws", "Python draws"
_KINDS = {DETERMINISTIC: 72, DYNAMIC: 3, PADDLE_DRAWS: 17, PYTHON_DRAWS: 8}  # in a hundred programs

_SOURCE = """\
import argparse, array, collections, contextvars, copy, dataclasses, fractions, functools, itertools
import math, operator, os, random, signal, threading, types
import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn
import parlkit, parlkit.schedules

def seq(x): return x.reshape([-1, 4, 6])
def img(x): return x.reshape([x.shape[0], 2, 3, 4])
def flat(x): return x.flatten(1)

def frozen(model):
    target = Net()
    target.set_weights(model.get_weights())
    target.eval()
    for parameter in target.parameters():
        parameter.stop_gradient = True
    return target

{top}

class Net(parlkit.Model):
    def __init__(self):
        super().__init__()
        self.first, self.squash, self.last = nn.Linear(24, 24), nn.LeakyReLU(0.1), nn.Linear(24, 24)
{model}

    def forward(self, obs, index):
        model = self
        h = self.squash(self.first(obs))
{forward}
        return self.finish(self.last(h))

    def finish(self, h):
        return h

class Learner:
    def __init__(self):
        self.model = Net()
        self.target = frozen(self.model)
{learner}

    def loss(self, obs, index, y):
        model = self.model
        h = model(obs, index)
{loss}

{bottom}
learner = Learner()

def between(update):
    model = learner.model
{between}
"""
_DEPTHS = {"top": 0, "model": 2, "forward": 2, "learner": 2, "loss": 2, "bottom": 0, "between": 1}
_GLOBALS = {
    "rng.": "rng = np.random.default_rng(0)",
    "coin.": "coin = random.Random(0)",
    "log.append": "log = []",
    "(ticks)": "ticks = itertools.count()",
    "local.": "local = threading.local()",
    "variable.": "variable = contextvars.ContextVar('variable')",
}


class Program(NamedTuple):
    seed: int
    kind: str
    source: str
    batch_sizes: list[int]  # of each update


def program(seed: int) -> Program:
    return _Writer(seed).program()


class _Writer:
    def __init__(self, seed: int) -> None:
        self._seed, self._rng = seed, random.Random(seed)
        self._lines: dict[str, list[str]] = {part: [] for part in _DEPTHS}
        self._count = 0

    def program(self) -> Program:
        rng, lines = self._rng, self._lines
        kind = rng.choices(list(_KINDS), list(_KINDS.values()))[0]
        steps = [self._layer] * rng.randint(1, 2) + [self._expression] * rng.randint(1, 2)
        steps += [self._held] * rng.randint(0, 3)
        chances = {
            self._statement: 0.3,
            self._buffer: 0.15,
            self._parameter: 0.2,
            self._ambient: 0.06,
            self._wide: 0.02,
            self._annealed: 0.02,
        }
        steps += [step for step, chance in chances.items() if rng.random() < chance]
        steps += {DYNAMIC: [self._dynamic], PADDLE_DRAWS: [self._paddle_draw], PYTHON_DRAWS: [self._python_draw]}.get(
            kind, []
        )
        rng.shuffle(steps)
        for step in steps:
            step(rng.choice(["forward", "loss"]))
        terms = rng.sample(vocabulary.LOSSES, rng.randint(1, 2))
        terms += rng.sample(vocabulary.PENALTIES, rng.random() < 0.3)
        lines["loss"].append(f"return {' + '.join(f'({term})' for term in terms)}, h")
        if rng.random() < 0.35:
            self._change(rng.choice(state.MODEL_CHANGES))

        used = "".join(line for part in lines.values() for line in part)
        lines["top"] = [line for name, line in _GLOBALS.items() if name in used] + list(dict.fromkeys(lines["top"]))
        parts = {part: indent("\n".join(lines[part]), "    " * depth) for part, depth in _DEPTHS.items()}
        sizes = [rng.choice([5, 16, 24])] * UPDATES
        if rng.random() < 0.15:
            sizes[rng.randrange(UPDATES)] = 7
        return Program(self._seed, kind, _SOURCE.format(**parts), sizes)

    def _name(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def _apply(self, where: str, template: str, **parts: str) -> None:
        """Pass `h` through a template. Some steps keep a path around it, so that a dead layer hides nothing."""
        self._lines[where].append(f"h = {template.format(x='h', **parts)}{self._rng.choice(['', ' + 0.5 * h'])}")

    def _change(self, *statements: str) -> None:
        for update, statement in zip(self._rng.sample(range(1, UPDATES - 1), len(statements)), statements, strict=True):
            self._lines["between"].append(f"if update == {update}:\n    {statement}")

    def _layer(self, where: str, layers: list[tuple[str, str]] = vocabulary.LAYERS) -> None:
        name, (make, call) = self._name("layer"), self._rng.choice(layers)
        self._lines["model"].append(f"self.{name} = {make}")
        self._apply(where, call, f=f"model.{name}")

    def _wide(self, where: str) -> None:
        self._layer(where, [vocabulary.WIDE])

    def _expression(self, where: str) -> None:
        rng = self._rng
        self._lines[where].append(f"other = {rng.choice(vocabulary.UNARY).format(x=rng.choice(['h', 'h', 'obs']))}")
        self._apply(where, rng.choice(vocabulary.UNARY))
        self._apply(where, rng.choice(vocabulary.BINARY), y="other")

    def _statement(self, where: str) -> None:
        self._lines[where].append(self._rng.choice(vocabulary.STATEMENTS))

    def _dynamic(self, where: str) -> None:
        self._lines[where].append(self._rng.choice(vocabulary.DYNAMIC))

    def _paddle_draw(self, where: str) -> None:
        for _ in range(self._rng.randint(1, 2)):
            if self._rng.random() < 0.5:
                self._layer(where, vocabulary.RANDOM_LAYERS)
            else:
                self._apply(where, self._rng.choice(vocabulary.PADDLE_DRAWS))

    def _python_draw(self, where: str) -> None:
        self._apply(where, self._rng.choice(vocabulary.PYTHON_DRAWS))

    def _parameter(self, where: str) -> None:
        name, start = self._name("parameter"), self._rng.choice([0.0, 0.5, 1.0])
        self._lines["model"].append(
            f"self.{name} = self.create_parameter([24], default_initializer=nn.initializer.Constant({start}))"
        )
        self._apply(where, self._rng.choice(state.TENSOR.uses), c=f"model.{name}")

    def _buffer(self, _: str) -> None:
        name = self._name("buffer")
        self._lines["model"].append(f"self.register_buffer({name!r}, paddle.zeros([24]))")
        both = [self._rng.choice(state.BUFFER_UPDATES).format(c=f"self.{name}"), f"h = h - self.{name}.tanh()"]
        self._lines["forward"] += self._rng.sample(both, 2)

    def _ambient(self, where: str) -> None:
        (write, read), n = self._rng.choice(state.AMBIENT), self._name("")
        first, second = (write.format(n=n, v=value) for value in self._rng.sample(state.NUMBER.values, 2))
        self._lines["bottom"].append(first)
        self._change(second)
        self._apply(where, self._rng.choice(state.NUMBER.uses), c=read.format(n=n))

    def _annealed(self, where: str) -> None:
        """A coefficient that changes at every update."""
        name = self._name("annealed")
        make, change = self._rng.choice([("1.0", " *= 0.97"), ("paddle.ones([])", ".scale_(0.97)")])
        self._lines["model"].append(f"self.{name} = {make}")
        self._lines["between"].append(f"model.{name}{change}")
        self._apply(where, self._rng.choice(state.NUMBER.uses), c=f"model.{name}")

    def _held(self, where: str) -> None:
        """A value in some nested containers, which a global, the model or the learner holds."""
        rng, name = self._rng, self._name("held")
        leaf = rng.choice(state.LEAVES)
        nest = rng.choices(state.CONTAINERS, k=rng.choice([0, 1, 1, 1, 2, 2, 3]))  # from the outside in
        if leaf is state.NUMBER and rng.random() < 0.4:
            nest.append(rng.choice(state.NUMBERS))
        self._lines["top"] += [container.needs for container in nest if container.needs]

        def packed(depth: int, value: str) -> str:
            for container in reversed(nest[depth:]):
                value = container.make.format(v=value)
            return value

        def unpacked(root: str, depth: int) -> str:
            for container in nest[:depth]:
                root = container.read.format(c=root)
            return root

        # Where it is made and how it is named: there, where it is used, and between calls.
        homes = [("bottom", name, name, f"globals()[{name!r}]"), ("model", f"self.{name}", *[f"model.{name}"] * 2)]
        homes += [("learner", f"self.{name}", f"self.{name}", f"learner.{name}")] * (where == "loss")
        part, made, used, outside = rng.choice(homes)
        values = rng.sample(leaf.values, len(leaf.values))
        self._lines[part].append(f"{made} = {packed(0, values[0])}")
        self._apply(where, rng.choice(leaf.uses), c=unpacked(used, len(nest)))

        changes = []
        for turn in range(1, rng.choice([1, 2, 2, 2, 3])):
            value = values[turn % len(values)]
            ways = [
                container.write.format(c=unpacked(outside, depth), v=packed(depth + 1, value))
                for depth, container in enumerate(nest)
                if container.write
            ]
            ways += [change.format(c=unpacked(outside, len(nest))) for change in leaf.changes]
            changes.append(rng.choice([*ways, *ways, f"{outside} = {packed(0, value)}"]))
        self._change(*changes)
