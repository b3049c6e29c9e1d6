"""A slice of benchmarks/combinations.py: features in random combinations train, resume, repeat and are served alike."""

import importlib

import pytest

from support.runs import ROOT, needs_compiler


@pytest.fixture
def fuzzer(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("fuzzing.combinations")


@needs_compiler
@pytest.mark.parametrize("seed", range(14))
def test_a_combination_trains_or_is_refused_at_its_start(fuzzer, seed):
    case = fuzzer.combination(seed)
    assert fuzzer.check(case) == fuzzer.TRAINED or case.wild


@needs_compiler
def test_a_resume_that_forgets_its_generator_is_caught(fuzzer, monkeypatch):
    from parlkit.agents import QAgent

    set_state = QAgent.set_state
    monkeypatch.setattr(QAgent, "set_state", lambda self, state: (set_state(self, state), self.rng.random()))
    task = {"observation": "vector", "action": "choice", "mask": None}
    with pytest.raises(AssertionError, match="the resumed run differs"):
        fuzzer.check(fuzzer.Combination(0, "dqn", task, {}, (), own_model=False, wild=False))
