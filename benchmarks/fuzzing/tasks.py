"""Small envs of any spaces, which check each action that they are given, and the code that users put around them."""

import gymnasium
import numpy as np
import paddle
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple, flatten
from paddle import nn

import parlkit

OBSERVATIONS = {
    "vector": lambda: Box(-5, 5, (3,)),
    "kelvin": lambda: Box(270, 400, (2, 2), np.float64),
    "index": lambda: Discrete(5, start=2),
    "indices": lambda: MultiDiscrete([3, 2]),
    "nested": lambda: Dict(z=Box(0, 90, (2,)), a=Tuple([Discrete(3), MultiBinary(2)])),
    "image": lambda: Box(0, 255, (16, 16, 3), np.uint8),
    "camera": lambda: Dict(camera=Box(0, 255, (16, 16, 1), np.uint8), speed=Box(-1, 1, (2,))),
    "goals": lambda: Dict(observation=Box(-1, 1, (1,)), achieved_goal=Box(-1, 1, (2,)), desired_goal=Box(-1, 1, (2,))),
}
DISCRETE = {
    "choice": lambda: Discrete(4),
    "offset": lambda: Discrete(3, start=-1),
    "choices": lambda: MultiDiscrete([2, 3]),
    "pair": lambda: MultiDiscrete([2, 2]),
    "switches": lambda: MultiBinary(2),
    "named": lambda: Dict(gear=Discrete(3), lamp=Discrete(2)),
}
CONTINUOUS = {
    "dials": lambda: Box(np.float32([0.1, -2]), np.float32([15, -1])),
    "locked": lambda: Box(np.float32([0, 3, -1]), np.float32([1, 3, 1])),
    "counts": lambda: Box(0, 40, (2,), np.int64),
    "valves": lambda: Tuple([Box(0, 1, (1,)), Box(-9, 9, (2,))]),
}
ACTIONS = DISCRETE | CONTINUOUS | {"mixed": lambda: Dict(drug=Discrete(3), dose=Box(0, 500, (1,)))}
MASKABLE = ("choice", "offset", "choices", "pair")


class Task(gymnasium.Env):
    """Random observations, and a reward that depends on them and on the action. `mask` is info, obs, method or None."""

    def __init__(self, observation, action, mask):
        self.sensors, self.action_space, self.where = OBSERVATIONS[observation](), ACTIONS[action](), mask
        self.observation_space, self.has_goals = self.sensors, observation == "goals"
        if mask:
            space = self.action_space
            self.counts = np.ravel(space.n if isinstance(space, Discrete) else space.nvec)
        if mask == "obs":
            parts = self.sensors.spaces if isinstance(self.sensors, Dict) else {"observation": self.sensors}
            rows = [MultiBinary(int(count)) for count in self.counts]
            self.observation_space = Dict(**parts, action_mask=Tuple(rows) if rows[1:] else rows[0])
        if mask == "method":
            self.action_masks = lambda: np.concatenate(self.masks).astype(bool)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sensors.seed(int(self.np_random.integers(2**31)))
        self.time = 0
        return self._show()

    def step(self, action):
        assert self.action_space.contains(action), f"{action} is not in {self.action_space}"
        if self.where:
            picks = np.ravel(action - self.action_space.start)
            assert all(mask[pick] for mask, pick in zip(self.masks, picks, strict=True)), f"{action} is masked"
        reward = float(np.cos(flatten(self.action_space, action)[-1] + flatten(self.sensors, self.reading)[0]))
        self.time += 1
        obs, info = self._show()
        if self.has_goals:
            reward = float(self.compute_reward(obs["achieved_goal"], obs["desired_goal"], info))
        return obs, reward, bool(self.np_random.random() < 0.1), self.time == 7, info

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (np.linalg.norm(achieved_goal - desired_goal, axis=-1) < 0.7) - 1.0

    def mask(self):
        """As Gymnasium's `sample` takes it."""
        return None if not self.where else tuple(self.masks) if self.masks[1:] else self.masks[0]

    def _show(self):
        obs = self.sensors.sample()
        if self.time and self.has_goals:
            obs["desired_goal"] = self.reading["desired_goal"]
        self.reading = obs
        if self.where:
            self.masks = [
                np.int8(self.np_random.permutation(count) < self.np_random.integers(1, count + 1))
                for count in self.counts
            ]
        if self.where == "obs":
            obs = {**(obs if isinstance(obs, dict) else {"observation": obs}), "action_mask": self.mask()}
        return obs, {"action_mask": self.mask()} if self.where == "info" else {}


class Crowd:
    """A PettingZoo parallel env of three agents, each in a task of its own, which leave as their episodes end."""

    metadata, render_mode, possible_agents = {}, None, ("a_0", "a_1", "scout")

    def __init__(self, **task):
        self.tasks = {name: Task(**task) for name in self.possible_agents}

    def observation_space(self, agent):
        return self.tasks[agent].observation_space

    def action_space(self, agent):
        return self.tasks[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        seeds = [None if seed is None else seed + index for index in range(len(self.agents))]
        return self._by_agent(
            {name: self.tasks[name].reset(seed=own) for name, own in zip(self.agents, seeds, strict=True)}
        )

    def step(self, actions):
        steps = {name: self.tasks[name].step(actions[name]) for name in self.agents}
        self.agents = [name for name in self.agents if not any(steps[name][2:4])]
        return self._by_agent(steps)

    def close(self):
        pass

    def _by_agent(self, results):
        return tuple(dict(zip(results, column, strict=True)) for column in zip(*results.values(), strict=True))


class Cents(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 100 * reward


class Short(gymnasium.wrappers.TimeLimit):
    def __init__(self, env):
        super().__init__(env, 4)


WRAPPERS = {"cents": Cents, "short": Short, "flat": gymnasium.wrappers.FlattenObservation}


def _network(inputs, outputs):
    """With dropout, which must be off when the policy acts, and repeat when a run resumes."""
    layers = [nn.Linear(int(np.prod(inputs)), 8), nn.LayerNorm(8), nn.Tanh(), nn.Dropout(0.1), nn.Linear(8, outputs)]
    return nn.Sequential(nn.Flatten(), *layers)


class OwnQ(parlkit.Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.q = _network(obs_dim, act_dim)

    def forward(self, obs):
        return self.q(obs)


class OwnActorCritic(parlkit.Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.actor, self.sees, self.judges = _network(obs_dim, act_dim), _network(obs_dim, 4), _network(4 + act_dim, 1)

    def policy(self, obs):
        return self.actor(obs).tanh()

    def value(self, obs, action):
        return self.judges(paddle.concat([self.sees(obs), action], axis=1))

    def get_actor_params(self):
        return self.actor.parameters()

    def get_critic_params(self):
        return [*self.sees.parameters(), *self.judges.parameters()]


class OwnPolicyValue(parlkit.Model):
    """For discrete actions."""

    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.actor, self.critic = _network(obs_dim, act_dim), _network(obs_dim, 1)

    def policy(self, obs):
        return self.actor(obs)

    def value(self, obs):
        return self.critic(obs)


MODELS = {"dqn": OwnQ, "ddpg": OwnActorCritic, "ppo": OwnPolicyValue, "a2c": OwnPolicyValue}
