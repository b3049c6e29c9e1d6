"""Envs with several agents that are valid and unlike mpe2, and some that are not valid."""

import gymnasium
import numpy as np
import onnxruntime
import pettingzoo
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from paddle import nn

import parlkit
from parlkit import UsageError
from parlkit.models import Recurrent

from support.runs import small
from support.teams import needs_registry


class Plain(pettingzoo.ParallelEnv):
    """Four steps. A subclass may change each step's results in `alter`."""

    possible_agents, metadata = ["a_0", "a_1"], {}
    sees, does = Box(-1, 9, (2,)), Discrete(3)

    def observation_space(self, agent):
        return self.sees

    def action_space(self, agent):
        return self.does

    def reset(self, seed=None, options=None):
        self.agents, self.time = self.possible_agents[:], 0
        return self.see(), self.tell()

    def see(self):
        return dict.fromkeys(self.agents, np.full(self.sees.shape, self.time, self.sees.dtype))

    def tell(self):
        return {name: {} for name in self.agents}

    def step(self, actions):
        self.time += 1
        obs, rewards, infos = self.see(), dict.fromkeys(self.agents, float(self.time)), self.tell()
        flags = dict.fromkeys(self.agents, self.time == 4), dict.fromkeys(self.agents, False)
        self.agents = self.agents if self.time < 4 else []
        self.alter(actions, obs, rewards)
        return obs, rewards, *flags, infos

    def alter(self, actions, obs, rewards):
        pass


def variant(**attributes):
    return type("Variant", (Plain,), attributes)


def train(algorithm, env, **settings):
    return parlkit.train(algorithm, env, **small(algorithm) | {"eval_every": 0, "steps": 70} | settings)


def untrained(algorithm, env, **settings):
    return train(algorithm, env, **{"steps": 8, "final_episodes": 1} | settings)


@pytest.mark.parametrize(
    ("alter", "fault"),
    [
        (lambda env, actions, obs, rewards: env.agents.append("a_2"), "agent a_2, which is not in its possible_agents"),
        (lambda env, actions, obs, rewards: rewards.update(a_2=1), "agent a_2, which is not in its possible_agents"),
        (lambda env, actions, obs, rewards: obs.pop("a_1"), "no observation for a_1"),
    ],
)
def test_an_agent_that_is_unknown_or_has_no_observation_is_named(alter, fault):
    with pytest.raises(UsageError, match=fault):
        untrained("mappo", variant(alter=alter))


def test_possible_agents_may_wait_for_the_reset_but_must_be_there():
    class Late(pettingzoo.ParallelEnv):
        observation_space, action_space, step = Plain.observation_space, Plain.action_space, Plain.step
        sees, does, see, tell, alter = Plain.sees, Plain.does, Plain.see, Plain.tell, Plain.alter
        listed = "possible_agents"

        def reset(self, seed=None, options=None):
            self.agents, self.time = ["a_0"], 0
            setattr(self, self.listed, ["a_0"])
            return self.see(), None

    assert untrained("mappo", Late).result["return_mean"] == 10
    with pytest.raises(UsageError, match="possible_agents"):
        untrained("mappo", type("Unlisted", (Late,), {"listed": "others"}))


def test_an_agent_needs_no_last_observation_and_other_keys_are_left_alone():
    def alter(env, actions, obs, rewards):
        obs.update(common="text", **({} if env.agents else dict.fromkeys(env.possible_agents)))

    assert untrained("qmix", variant(alter=alter)).result["return_mean"] == 20


@pytest.mark.parametrize("algorithm", ["mappo", "maddpg"])
@pytest.mark.parametrize("what", ["observation of a_1", "reward of a_1", "env's state"])
def test_a_nan_is_reported_with_its_agent_and_the_teams_step(algorithm, what):
    def alter(env, actions, obs, rewards):
        if env.time == 3 and what != "env's state":
            (obs if what.startswith("obs") else rewards)["a_1"] *= np.nan

    def state(env):
        return np.float32([np.nan if env.time == 3 and what == "env's state" else 0])

    def see(env):
        return {name: np.zeros(2, np.float32) for name in env.agents}

    with pytest.raises(UsageError, match=f"The {what} is nan.* at step 3\\."):
        untrained(algorithm, variant(alter=alter, state=state, see=see), num_envs=1)


@pytest.mark.parametrize("names", [["red car", "red_car"], ["Car", "car"]])
def test_agents_with_like_names_are_exported_to_files_of_their_own(names):
    files = parlkit.export(untrained("mappo", variant(possible_agents=names)).path, "policy.onnx")
    assert len({path.name.casefold() for path in files}) == 2


@needs_registry
@pytest.mark.parametrize(
    ("name", "options"),
    [("classic/rps-v", {}), ("sisl/multiwalker-v", {}), ("sisl/pursuit_v", {"max_episode_steps": 5})],
)
def test_pettingzoos_own_envs_train_by_their_ids(name, options):
    pytest.importorskip("Box2D")
    name += next(known for known in pettingzoo.parallel_registry if known.startswith(name[:-2])).rpartition("-v")[2]
    assert train("mappo", name, env_kwargs=options, final_episodes=1, steps=64).agent.updates


@needs_registry
def test_a_turn_based_id_is_refused():
    with pytest.raises(UsageError, match="turn-based"):
        untrained("mappo", "classic/tictactoe-v3")


def test_a_state_that_fails_in_mid_episode_stops_only_those_who_read_it():
    env = variant(state=lambda env: np.float32([1 / (env.time - 2)]))
    with pytest.raises(UsageError, match=r"state\(\) failed at step 2 \(ZeroDivisionError.*--no_env_state"):
        untrained("mappo", env, num_envs=1)
    untrained("mappo", env, central_critic=False)
    assert parlkit.evaluate(parlkit.load(untrained("qmix", env, env_state=False)), env, 1).mean == 20


def test_a_state_of_another_shape_than_declared_is_taken_as_it_is():
    env = variant(state=lambda env: np.zeros(5), state_space=Box(0, 1, (3,)))
    assert untrained("qmix", env).agent.spaces.observation["state"].shape == (5,)


def test_qmix_takes_large_cameras_if_it_ignores_the_state():
    camera = Box(0, 255, (200, 200, 3), np.uint8)
    env = variant(sees=camera, state_space=camera, state=lambda env: camera.low)
    with pytest.raises(UsageError, match="--no_env_state"):
        untrained("qmix", env)
    assert untrained("qmix", env, env_state=False, mem_size=8, batch_size=2, warmup=4).agent.updates


def test_supersuits_vector_env_is_refused_with_a_pointer_to_mappo():
    agents_as_envs = type("MarkovVectorEnv", (gymnasium.vector.VectorEnv,), {"num_envs": 2, "par_env": None})
    with pytest.raises(UsageError, match=r"SuperSuit.*mappo"):
        untrained("ppo", agents_as_envs)


def test_mappo_takes_a_recurrent_model_of_the_users():
    class Remembering(parlkit.Model):
        def __init__(self, obs_dim, act_dim):
            super().__init__()
            self.core, self.head = Recurrent(nn.GRUCell(obs_dim, 4)), nn.Linear(4, act_dim)

        def policy(self, obs):
            return self.head(self.core(obs))

    assert train("mappo", Plain, model=Remembering, recurrent="own", sequence_length=2, engine="eager").agent.updates


class Masked(Plain):
    """Only the last value of each choice is legal, and the mask is in the info."""

    mask = np.int8([0, 0, 1])

    def tell(self):
        return {name: {"action_mask": self.mask} for name in self.agents}

    def alter(self, actions, obs, rewards):
        assert all(np.array_equal(action, 2 if self.does == Discrete(3) else [1, 2]) for action in actions.values())


class MaskedChoices(Masked):
    does, mask = MultiDiscrete([2, 3]), (np.int8([0, 1]), np.int8([0, 0, 1]))


class MaskedInObservation(MaskedChoices):
    sees, tell = Dict(observation=Box(0, 9, (2,)), action_mask=MultiBinary(5)), Plain.tell

    def see(self):
        return {name: {"observation": np.float32([0, 1]), "action_mask": np.hstack(self.mask)} for name in self.agents}


@pytest.mark.parametrize(
    ("algorithm", "make"),
    [("maddpg", Masked), ("mappo", MaskedChoices), ("qmix", MaskedChoices), ("mappo", MaskedInObservation)],
)
def test_masks_are_obeyed_in_training_in_predict_and_in_exports_or_asked_for(algorithm, make):
    run, env = train(algorithm, make), make()
    team, (obs, infos) = parlkit.load(run), env.reset()
    env.step(team.predict(obs, {name: infos[name].get("action_mask") for name in obs}))
    if make is MaskedInObservation:
        env.step(team.predict(obs))
        obs = {name: own["observation"] for name, own in obs.items()}
    with pytest.raises(UsageError, match="a_1 was trained with action masks"):
        team.predict(obs, {"a_0": None})

    session = onnxruntime.InferenceSession(parlkit.export(run.path, "policy.onnx")[1])
    legal = np.outer(*env.mask) if algorithm == "qmix" else np.hstack(env.mask)
    (action,) = session.run(None, {"obs": obs["a_1"][None], "mask": legal.reshape(1, -1) > 0})
    env.alter({"a_1": action[0]}, None, None)
