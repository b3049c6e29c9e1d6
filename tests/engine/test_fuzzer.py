"""A slice of the differential fuzzer, and proof that it sees the faults that it is there for."""

import json
import os
from pathlib import Path

import pytest

from support.runs import ROOT, needs_compiler, run_python

pytestmark = [needs_compiler, pytest.mark.skipif(not hasattr(os, "fork"), reason="the fuzzer forks its children")]
FUZZ = ROOT / "benchmarks" / "fuzz.py"

# It runs a small program under each fault. The first is too slight for the engine's own checks.
FAULTS = """
import json, os, signal, sys
import parlkit
sys.path.insert(0, sys.argv[1])
from fuzzing import children, programs
from parlkit.engine.guards.checks import Guards
from parlkit.engine.onnx.ops import TABLE
from unittest.mock import patch

source = '''
import types, paddle, parlkit
model, settings = parlkit.Model(), {"weight": 1.0}
model.layer = paddle.nn.Linear(24, 24)
def loss(obs, index, y):
    h = paddle.nn.functional.softsign(model.layer(obs))
    return settings["weight"] * (h - y).square().mean(), h
learner = types.SimpleNamespace(model=model, loss=loss)
def between(update):
    settings["weight"] = 1.001 if update > 4 else 1.0
'''
right = TABLE["softsign_grad"]
faults = {
    "none": patch.dict(TABLE),
    "a gradient": patch.dict(TABLE, softsign_grad=lambda x, out_grad: right(x, out_grad) * 1.001),
    "a frozen value": patch.object(Guards, "unchanged", lambda self: True),
    "a segfault": patch.dict(TABLE, softsign=lambda x: os.kill(os.getpid(), signal.SIGSEGV)),
    "no entry": patch.dict(TABLE, softsign=None),
}
found = {}
for name, fault in faults.items():
    with fault:
        [(_, verdict)] = children.verdicts([programs.Program(1, "deterministic", source, [8] * 8)])
    found[name] = verdict.outcome
print(json.dumps(found))
"""


def test_random_programs_neither_crash_nor_differ_and_a_run_resumes_from_its_log():
    Path("log").write_text(json.dumps({"seed": 0, "kind": "dynamic", "outcome": "fallback", "sensitive": False}) + "\n")
    run_python(FUZZ, "--count", 17, "--log", "log")
    records = [json.loads(line) for line in Path("log").read_text().splitlines()]
    assert [record["seed"] for record in records] == list(range(17))
    assert {record["outcome"] for record in records} <= {"compiled", "fallback"}
    assert sum(record["outcome"] == "compiled" for record in records) >= 11


def test_it_tells_seeded_faults_apart():
    assert json.loads(run_python("-c", FAULTS, FUZZ.parent)[0]) == {
        "none": "compiled",
        "a gradient": "silent difference",
        "a frozen value": "silent difference",
        "a segfault": "crash",
        "no entry": "fallback",
    }


def test_a_seed_prints_the_same_program_in_every_process():
    first, again, other = (run_python(FUZZ, "--show", seed)[0] for seed in (5, 5, 6))
    assert first == again != other
    compile(first, "program", "exec")
