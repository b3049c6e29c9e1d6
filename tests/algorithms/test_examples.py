"""The examples that write an algorithm of their own."""

import runpy

import numpy as np
import pytest

import parlkit
from parlkit import Rollout
from parlkit.models import PolicyValue

from support.models import Table
from support.runs import COMPILES, ROOT, assert_same_weights, remarks, run_cli

EYE = np.eye(3, dtype=np.float32)


def example(path):
    return runpy.run_path(str(ROOT / "examples" / path))


def rollout(obs, last_obs):
    """Rows 0 and 2 are an episode that is cut off. Row 1 is another env's, and terminal."""
    columns = np.zeros((3, 1), np.float32), np.zeros(3), np.array([1.0, 2, 3]), np.array([0.5, 0, 0.5])
    return Rollout(obs, *columns, np.array([2, -1, -1]), last_obs)


def test_pqns_targets_are_lambda_returns_over_the_legal_actions():
    """G_2 = 3 + 0.5 * 4, and G_0 = 1 + 0.5 * (0.75 * 8 + 0.25 * G_2). With the masks, 4 and 8 become 0 and 6."""
    pqn = example("own_algorithm/pqn.py")["QLambda"](Table([[0, 4], [1, 1], [8, 6]]), 0.25, 1, 3, 0, engine="eager")
    steps = rollout(EYE, EYE[:1])
    np.testing.assert_allclose(pqn.targets(steps), [4.625, 2, 5])
    masked = steps._replace(mask=np.array([[1, 1], [1, 1], [0, 1]], bool), last_mask=np.array([[True, False]]))
    np.testing.assert_allclose(pqn.targets(masked), [3.625, 2, 3])


def test_rnds_bonus_goes_to_the_step_that_reaches_an_unseen_state():
    rnd = example("own_algorithm/rnd.py")["CuriousPPO"](PolicyValue(3, 2), 3, 0.5)
    for reached, seen in (2, rollout(EYE[[0, 0, 0]], EYE[1:2])), (0, rollout(EYE[[0, 0, 2]], EYE[:1])):
        for _ in range(50):
            rnd.distil(EYE[[0, 0, 0]])
        np.testing.assert_allclose(rnd.bonuses(seen), 0.5 * (3 * EYE[reached] - 1) / 2**0.5, atol=0.02)


@pytest.mark.parametrize("name", ["pqn.py:PQN", "rnd.py:RND"])
def test_a_recipe_trains_resumes_exactly_and_exports_from_the_command_line(name, capsys):
    recipe = f"{ROOT}/examples/own_algorithm/{name}"
    flags = "--env CartPole-v1 --update_every 32 --num_envs 2 --batch_size 16 --epochs 1 --warmup 1 --hidden 16"
    flags += " --lr_schedule constant --eval_every 0 --final_episodes 1 --quiet"
    flags += " --epsilon_steps 50" if "pqn" in name else ""
    for more in "--steps 160 --logdir whole", "--steps 90 --logdir run", "--steps 160 --logdir run --resume":
        status, _, err = run_cli(capsys, "train", recipe, *flags.split(), *more.split())
        assert status == 0 and not [line for line in remarks(err) if "warning" in line or "eagerly" in line], err
    assert_same_weights(*(parlkit.load(run, algorithm=recipe) for run in ("run", "whole")))
    if COMPILES:
        status, _, err = run_cli(capsys, "export", "run", "--out", "policy.onnx", "--algorithm", recipe)
        assert status == 0, err


def test_the_three_layers_learn_to_balance_the_pole(capsys):
    example("three_layers/dqn.py")["train"](steps=4_000)
    returns = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert np.mean(returns[:10]) < 40 and np.mean(returns[-4:]) > 100
