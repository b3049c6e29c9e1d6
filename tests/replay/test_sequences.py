import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from parlkit import Column, Spaces, Step
from parlkit.replay import Priorities, SequenceMemory


def with_states(step, before, after):
    return step._replace(extras={"state": before, "next_state": after})


def filled(capacity=1_000, steps=60, envs=3, **options):
    """An observation is (env, episode, time), its state is (time,), and its reward is 1 + time.

    Env e's episodes last 2 + 3e steps. The even ones terminate.
    """
    memory = SequenceMemory(capacity, **{"sequence_length": 4, "burn_in": 2} | options)
    memory.allocate(Spaces(Box(0, 1e4, (3,)), Discrete(10)), {"state": Column((1,))})
    for count in range(steps):
        for env in range(envs):
            episode, time = divmod(count, 2 + 3 * env)
            ends = time == 1 + 3 * env
            obs, next_obs = np.float32([env, episode, time]), np.float32([env, episode, time + 1])
            step = Step.single(obs, time, 1 + time, next_obs, ends and episode % 2 == 0, ends and episode % 2 == 1)
            memory.add(with_states(step._replace(env=np.array([env])), obs[None, 2:], next_obs[None, 2:]))
    return memory


def seen(history):
    return history.obs[history.burn_in * history.continues.shape[1] :][history.rows]


def test_each_observation_is_stored_once():
    memory = filled()
    stored = memory.get_state()["arrays"]["obs"]
    assert len(np.unique(stored, axis=0)) == len(stored) == 3 * 60 + 30 + 12 + 7 + 1


@pytest.mark.parametrize("capacity", [2, 7, 50, 1_000])
@pytest.mark.parametrize("n_step", [1, 3])
@pytest.mark.parametrize("prioritized", [False, True])
def test_every_row_is_a_real_window_after_the_steps_that_came_before_it(capacity, n_step, prioritized):
    memory = filled(capacity, n_step=n_step, priorities=Priorities() if prioritized else None)
    rng = np.random.default_rng(0)
    for _ in range(30):
        batch = memory.sample(14, 0.5, rng)
        (env, episode, time), steps = seen(batch.obs).T, batch.length
        left = np.minimum(2 + 3 * env - time, 60 - episode * (2 + 3 * env) - time)
        np.testing.assert_array_equal(steps, np.minimum(n_step, left))
        np.testing.assert_array_equal(seen(batch.next_obs).T, [env, episode, time + steps])
        np.testing.assert_array_equal(batch.action, time)
        rewards = sum((lag < steps) * 0.5**lag * (1 + time + lag) for lag in range(n_step))
        np.testing.assert_array_equal(batch.reward, rewards)
        terminal = (time + steps == 2 + 3 * env) & (episode % 2 == 0)
        np.testing.assert_array_equal(batch.discount, 0.5**steps * ~terminal)

        history = batch.obs
        obs = history.obs.reshape(history.length, -1, 3)
        assert (len(history), history.length) == (14, 2 + 4 + n_step)
        np.testing.assert_array_equal(history.continues[1:, :, 0], (obs[1:] - obs[:-1] == [0, 0, 1]).all(axis=2))
        np.testing.assert_array_equal(history.state[:, 0], history.obs[:, 2])


def test_the_steps_of_an_episode_are_drawn_equally_often():
    memory, rng = filled(steps=400, capacity=2_000), np.random.default_rng(0)
    env, _, time = np.concatenate([seen(memory.sample(256, 1, rng).obs) for _ in range(150)]).T
    np.testing.assert_allclose(np.bincount(time[env == 2].astype(int)) / (env == 2).sum(), 1 / 8, rtol=0.15)


def test_a_sequence_is_drawn_and_weighted_by_the_mean_priority_of_its_steps():
    memory = filled(envs=1, steps=1, priorities=Priorities(1, 1), sequence_length=2)
    for time in range(1, 40):
        obs = np.float32([0, 0, time])
        memory.add(
            with_states(
                Step.single(obs, 0, 0, obs + np.float32([0, 0, 1]), False, False), *(obs[None, 2:], obs[None, 2:] + 1)
            )
        )
    memory.priorities.update(np.arange(40), np.where(np.arange(40) == 20, 41.0, 1.0))
    batch = memory.sample(4_000, 1, np.random.default_rng(0))
    time = seen(batch.obs)[:, 2]
    assert (time == 20).mean() == pytest.approx(21 / 80, rel=0.1)
    np.testing.assert_allclose(batch.weight[time == 20], batch.weight[time == 10][0] / 21, rtol=1e-3)


@pytest.mark.parametrize("unannounced", ["obs", "state", None])
def test_an_env_that_is_reset_in_mid_episode_starts_anew(unannounced):
    memory, obs = filled(envs=1, steps=1), np.float32([0, unannounced == "obs", 1])
    if not unannounced:
        memory.end_episodes()
    step = Step.single(obs, 0, 0, obs + 1, False, False)
    memory.add(with_states(step, obs[None, 2:] * (unannounced != "state"), obs[None, 2:]))
    batch = memory.get(np.array([0]), 1)
    assert batch.obs.continues[2:6].ravel().tolist() == [0, 1, 0, 1]
    assert batch.rows.tolist() == [0, 2]
