"""An exported policy gives the agent's actions, in the env's units, to a program that has no parlkit."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector.utils import batch_space

import parlkit
from parlkit import UsageError, export
from parlkit.engine.onnx.runtime import open_session

from support.envs import Corridor, Dial, Quiz, Reach, Recall
from support.models import Branching, CountsItsBatch, Net, WithBatchNorm
from support.runs import COMPILES, ROOT, needs_compiler, run_cli, run_python, short_run

FORMAT = "onnx" if COMPILES else "paddle"
CONSUMER = """
import os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["parlkit"] = None
import numpy as np, onnxruntime
from paddle import inference

def with_onnx(name):
    session = onnxruntime.InferenceSession(f"{name}.onnx")
    return lambda feed: session.run(None, dict(zip([x.name for x in session.get_inputs()], feed, strict=True)))[0]

def with_paddle(name):
    predictor = inference.create_predictor(inference.Config(f"{name}.json", f"{name}.pdiparams"))
    def run(feed):
        for key, array in zip(predictor.get_input_names(), feed, strict=True):
            predictor.get_input_handle(key).copy_from_cpu(array)
        predictor.run()
        return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
    return run

for name in sys.argv[1:]:
    *inputs, expected = np.load(f"{name}.npz").values()
    for policy in (with_onnx(name), with_paddle(name)):
        for size in (1, 7):
            actions = [policy([x[at : at + size] for x in inputs]) for at in range(0, 100, size)]
            np.testing.assert_allclose(np.concatenate(actions), expected, atol=1e-4, err_msg=name)
    print("agrees:", name)
"""


def quiz(observation_space, action_space):
    observation_space.seed(0), action_space.seed(0)
    questions, answers = ([space.sample() for _ in range(6)] for space in (observation_space, action_space))
    return partial(Quiz, observation_space, questions, action_space, answers)


NESTED = Dict({"z": Box(-50, 70, (2, 2), float), "a": Tuple([MultiDiscrete([3, 2], start=[1, -4]), MultiBinary(2)])})
CASES = {
    "offset": (quiz(Box(-500, 900, (3,)), Discrete(3, start=-1)), {}),
    "robust": (quiz(NESTED, Discrete(3)), {"normalize": "robust"}),
    "masked": (Corridor, {}),
    "nested": (quiz(NESTED, MultiDiscrete([2, 3])), {"algorithm": "qrdqn", "dueling": True}),
    "image": (quiz(Box(0, 255, (25, 30, 3), np.uint8), Discrete(4)), {"normalize": "running", "lr": 1e-3}),
    "dials": (Dial, {"algorithm": "sac"}),
    "goals": (Reach, {"algorithm": "ddpg", "obs_raw_clip": 0.7, "obs_clip": 1.2}),
    "batchnorm": (quiz(Box(-1, 1, (3,)), Discrete(3)), {"model": WithBatchNorm}),
    "fixed": (quiz(Box(-1, 1, (3,)), Discrete(3)), {"model": CountsItsBatch}),
}


def arrays_in(obs):
    parts = [obs[key] for key in sorted(obs)] if isinstance(obs, dict) else obs
    return [obs] if isinstance(obs, np.ndarray) else [array for part in parts for array in arrays_in(part)]


@needs_compiler
def test_every_kind_of_policy_runs_without_parlkit_at_batch_1_and_7():
    for name, (env, settings) in CASES.items():
        agent = parlkit.load(short_run(env, **{"lr": 0.02} | settings).path, model=settings.get("model"))
        export(agent, Path(f"{name}.onnx"), "onnx")
        export(agent, Path(name), "paddle")
        onnx.checker.check_model(f"{name}.onnx", full_check=True)
        space = batch_space(agent.spaces.observation, 100)
        space.seed(1)
        obs = space.sample()
        mask = (
            np.random.default_rng(0).permuted(np.tile([True, True, False], (100, 1)), axis=1) if agent.masked else None
        )
        inputs = [*arrays_in(obs), *([mask] if agent.masked else [])]
        expected = agent.act(obs, mask=mask)
        assert len(np.unique(expected, axis=0)) > 1, name
        np.savez(name, *inputs, expected)
    assert re.findall(r"agrees: (\w+)", run_python("-c", CONSUMER, *CASES)[0]) == list(CASES)


@needs_compiler
def test_the_command_reports_its_inputs_and_takes_a_users_model(capsys):
    model = f"{ROOT}/examples/custom_model/train.py:ResidualQ"
    run = short_run(model=model)
    status, out, err = run_cli(capsys, "export", run.path, "--model", model, "--format", "onnx", "--out", "new/p.onnx")
    assert (status, err) == (0, "") and "obs float32[batch, 4]" in out and Path("new/p.onnx").exists()


def test_a_policy_that_disagrees_is_not_written(monkeypatch):
    agent = short_run(model=Net).agent
    greedy = agent.act
    monkeypatch.setattr(agent, "act", lambda *arguments: 1 - greedy(*arguments))
    Path("policy.onnx").write_text("the one in service")
    with pytest.raises(UsageError, match="differs from the agent on 208 of 208"):
        export(agent, Path("policy.onnx"), FORMAT)
    assert Path("policy.onnx").read_text() == "the one in service"


@needs_compiler
def test_a_model_with_no_onnx_form_says_why():
    with pytest.raises(UsageError, match=r"Python branch.*--format paddle"):
        export(short_run(model=Branching, steps=10).agent, Path("policy.onnx"))


def test_bounds_at_the_largest_float_are_no_obstacle():
    huge = np.finfo(float).max
    agent = short_run(partial(Quiz, Box(-huge, huge, (1,), float), [np.zeros(1), np.ones(1)]), steps=60).agent
    assert all(path.exists() for path in export(agent, Path("policy.onnx"), FORMAT))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("algorithm", "actions"), [("dqn", Discrete(2)), ("sac", Box(-1, 1, (1,)))])
def test_a_constant_sensor_with_no_bounds_is_no_obstacle(algorithm, actions):
    questions, answers = [np.float32([0, 7]), np.float32([1, 7])], [np.zeros(actions.shape, actions.dtype)] * 2
    agent = short_run(partial(Quiz, Box(-np.inf, np.inf, (2,)), questions, actions, answers), algorithm, steps=60).agent
    assert all(path.exists() for path in export(agent, Path("policy.onnx"), FORMAT))


def onnx_policy(agent):
    session = open_session(export(agent, "policy.onnx")[0].read_bytes())
    return lambda **feed: session.run(None, {name.replace("_", "."): value for name, value in feed.items()})


@needs_compiler
@pytest.mark.parametrize(
    ("algorithm", "actions", "invalid"),
    [
        ("dqn", Discrete(3, start=-1), [-(2**63)]),
        ("sac", Box(-1, 1, (2,)), [np.nan]),
        ("td3", Box(0, 255, (1,), np.uint8), [-(2**63)]),
        ("ppo", Dict(a=MultiBinary(1), b=Box(0, 9, (1,))), [-128, np.nan]),
    ],
)
def test_an_observation_that_predict_refuses_gets_no_plausible_action(algorithm, actions, invalid):
    agent = short_run(quiz(Dict(level=Box(-1, 1, (2,)), mode=Discrete(2)), actions), algorithm, steps=70).agent
    levels, modes = np.float32([[0, 0], [0, np.nan], [0, 0], [0, 0]]), np.array([1, 1, 2, -1])
    expected = arrays_in(agent.act({"level": levels[:1], "mode": modes[:1]}))
    for output, first, mark in zip(
        onnx_policy(agent)(obs_level=levels, obs_mode=modes), expected, invalid, strict=True
    ):
        np.testing.assert_allclose(output[:1], first, atol=1e-5)
        np.testing.assert_array_equal(output[1:], np.full_like(output[1:], mark))


@needs_compiler
def test_a_refused_row_keeps_its_state_and_an_empty_mask_is_refused_too():
    agent = short_run(Recall, recurrent="gru", recurrent_size=4, steps=60).agent
    state, masks = (
        np.full((3, agent.policy.state_size), 0.5, np.float32),
        np.array([[1, 1, 1], [1, 1, 1], [0, 0, 0]], bool),
    )
    signs = np.float32([[1], [np.nan], [1]])
    action, after = onnx_policy(agent)(obs_sign=signs, obs_signal=np.zeros(3, int), mask=masks, state=state)
    assert 0 <= action[0] < 3 and action[1:].tolist() == [-(2**63)] * 2
    assert (after[0] != 0.5).any() and (after[1:] == 0.5).all()


def test_two_keys_that_would_name_one_input_are_the_cause_that_is_given():
    clashing = Dict({"a.b": Box(0, 1, (1,)), "a": Dict(b=Box(0, 1, (1,)))})
    with pytest.raises(UsageError, match=r"Two parts of the observation would both be named obs\.a\.b"):
        export(short_run(quiz(clashing, Discrete(2)), steps=60), "policy.onnx", FORMAT)
