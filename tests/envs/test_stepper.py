"""Episodes come out the same, however the envs are vectorised and reset."""

from functools import partial

import cloudpickle
import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from parlkit import UsageError
from parlkit.envs import EnvSource, stepper

from support import envs
from support.envs import Corridor, Counter, Unseeded
from support.runs import short_run


def stored(run):
    memory = run.agent.memory
    batch = memory.get(np.arange(len(memory)), 0.5)
    return sorted(
        zip(*(part.tolist() for part in (batch.obs, batch.reward, batch.discount, batch.next_obs)), strict=True)
    )


def collect(factory, steps, **settings):
    return short_run(factory, steps=steps, warmup=steps, eval_every=0, n_step=2, **settings)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "vector", [SyncVectorEnv, partial(SyncVectorEnv, copy=False), partial(AsyncVectorEnv, context="spawn")]
)
def test_counter_envs_store_their_true_episodes_in_every_autoreset_mode(mode, vector, request):
    cloudpickle.register_pickle_by_value(envs)  # so that a spawned worker need not import Paddle
    request.addfinalizer(partial(cloudpickle.unregister_pickle_by_value, envs))
    members = [partial(Counter, 3), partial(Counter, 5, "truncated")]
    run = collect(lambda: vector(members, autoreset_mode=mode), 60)
    rows = stored(run)

    def episode(number, length, ends):
        """Two-step windows pay 1.5, and an episode's last pays 1."""
        spans = [(t, min(t + 2, length)) for t in range(length)]
        return [
            ([number, t], 2 - 0.5 ** (u - t - 1), 0.5 ** (u - t) * (u < length or not ends), [number, u])
            for t, u in spans
        ]

    expected = sorted(row for number in range(4) for row in episode(number, 3, True) + episode(number, 5, False))
    assert [row for row in rows if row[0][0] < 4] == expected
    assert all(next_obs[0] == obs[0] and next_obs[1] > obs[1] for obs, _, _, next_obs in rows)
    seen = run.agent.encoder.get_state()
    assert run.steps == len(rows) == seen["count"] + sum(map(len, seen["waiting"]))


@pytest.mark.parametrize("num_envs", [1, 2])
def test_an_env_that_rewrites_one_array_equals_its_copying_twin(num_envs):
    twins = [stored(collect(partial(Counter, in_place=in_place), 30, num_envs=num_envs)) for in_place in (True, False)]
    assert twins[0] == twins[1]


def test_terminated_and_truncated_together_do_not_bootstrap():
    assert {(reward, discount) for _, reward, discount, _ in stored(collect(partial(Counter, 1, "both"), 9))} == {
        (1, 0)
    }


@pytest.mark.parametrize("mode", AutoresetMode)
def test_masks_belong_to_their_observations_in_every_autoreset_mode(mode):
    run = short_run(lambda: SyncVectorEnv([Corridor] * 3, autoreset_mode=mode), epsilon_schedule="constant")
    batch = run.agent.memory.get(np.arange(200), 0.9)
    for cells, masks in [(batch.obs[:, 0], batch.mask), (batch.next_obs[:, 0], batch.next_mask)]:
        np.testing.assert_array_equal(masks, np.stack([cells < 6, cells < 6, (cells < 6) & (cells % 2 == 0)], 1))
    assert set(batch.action) == {0, 1, 2}  # and Corridor has asserted that each was legal


def test_gymnasiums_native_vector_env_trains():
    run = short_run(lambda: gymnasium.make_vec("CartPole-v1", 3, vectorization_mode="vector_entry_point"))
    batch = run.agent.memory.get(np.arange(200), 1.0)
    assert run.episodes > 5 and (batch.reward >= 1).all()  # a reset step would pay 0


def advance(envs, steps, seed):
    rng, seen = np.random.default_rng(seed), []
    for _ in range(steps):
        envs.send(rng.integers(envs.spaces.act_dim, size=envs.size))
        step, episodes = envs.receive()
        seen.append((step, list(map(tuple, episodes))))
    return seen


@pytest.mark.parametrize(
    ("env", "size", "subprocesses"),
    [("FrozenLake-v1", 1, False), ("CartPole-v1", 3, False), ("CartPole-v1", 2, True), ("ALE/Breakout-v5", 2, False)],
)
def test_envs_are_restored_from_their_seeds_and_actions(env, size, subprocesses, monkeypatch):
    monkeypatch.setattr("parlkit.envs.atari.Atari.steps_per_seed", 300)  # so that the two are seeded at other times
    source = EnvSource(env)
    with source.open(size, seed=3, subprocesses=subprocesses) as first, source.open(size, seed=3) as second:
        first.reset()
        advance(first, 650, seed=0)
        assert second.set_state(first.get_state())
        np.testing.assert_equal(advance(second, 250, seed=1), advance(first, 250, seed=1))


def test_an_env_that_cant_be_replayed_starts_anew(monkeypatch):
    monkeypatch.setattr(stepper, "MAX_REPLAY", 5)
    for factory, steps in [(Unseeded, 2), (partial(Counter, 100), 8)]:
        first, second = (EnvSource(factory).open(seed=0) for _ in range(2))
        first.reset()
        advance(first, steps, seed=0)
        assert len(first.get_state()["actions"][0]) <= 5
        assert not second.set_state(first.get_state()) and second.lengths == [0]


class NotGymnasium:
    observation_space, action_space = Counter.observation_space, Counter.action_space


class OldReset(Counter):
    def reset(self):
        return super().reset()[0]


class OldStep(Counter):
    def step(self, action):
        return super().step(action)[:4]


@pytest.mark.parametrize("env", [NotGymnasium, OldReset, OldStep])
def test_an_old_gym_env_is_told_what_to_change(env):
    with pytest.raises(UsageError, match=r"old gym.*Port it to Gymnasium"):
        short_run(env)


def test_training_and_evaluation_cannot_share_one_env():
    env = Counter()
    with pytest.raises(UsageError, match="separate envs"):
        short_run(env)
    with pytest.raises(UsageError, match="same env twice"):
        short_run(lambda: env)


@pytest.mark.parametrize(
    ("info", "rate"),
    [({"success": np.True_}, 1), ({"success": True, "is_success": 0.0}, 0), ({"success": "3 of 4"}, None)],
)
def test_success_is_read_under_either_of_its_names(info, rate):
    class Reports(Counter):
        def step(self, action):
            return *super().step(action)[:4], info

    assert collect(partial(Reports, 3), 9).result.get("success_rate") == rate
