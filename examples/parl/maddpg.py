"""MADDPG on a particle env, as a PARL user would write it. It needs the pettingzoo extra.

python -m parlkit.compat examples/parl/maddpg.py --env simple_speaker_listener
"""

import argparse

import numpy as np
import paddle
import parl
from paddle import nn
from parl.env.multiagent_env import MAenv
from parl.utils import ReplayMemory, logger

BATCH_SIZE = 256


def mlp(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, outputs))


class ParticleModel(parl.Model):
    def __init__(self, obs_dim, act_dim, joint_dim, continuous):
        super().__init__()
        self.continuous = continuous
        self.actor, self.critic = mlp(obs_dim, 2 * act_dim if continuous else act_dim), mlp(joint_dim, 1)

    def policy(self, obs):
        return tuple(paddle.split(self.actor(obs), 2, axis=1)) if self.continuous else self.actor(obs)

    def value(self, obs_n, act_n):
        return self.critic(paddle.concat(obs_n + act_n, axis=1)).squeeze(1)

    def get_actor_params(self):
        return self.actor.parameters()

    def get_critic_params(self):
        return self.critic.parameters()


class Particle(parl.Agent):
    def __init__(self, algorithm, obs_dim, act_dim):
        super().__init__(algorithm)
        self.memory = ReplayMemory(100_000, obs_dim, act_dim)
        self.alg.sync_target(decay=0)

    def predict(self, obs):
        return self.alg.predict(paddle.to_tensor(obs[None], dtype="float32")).cpu().numpy()[0]

    def sample(self, obs):
        return self.alg.sample(paddle.to_tensor(obs[None], dtype="float32")).cpu().numpy()[0]

    def learn(self, everyone):
        rows = self.memory.make_index(BATCH_SIZE)
        batches = [[paddle.to_tensor(x, "float32") for x in a.memory.sample_batch_by_index(rows)] for a in everyone]
        obs_n, act_n, reward_n, next_obs_n, _ = map(list, zip(*batches, strict=True))
        next_act_n = [a.alg.sample(obs, use_target_model=True) for a, obs in zip(everyone, next_obs_n, strict=True)]
        next_q = self.alg.Q(next_obs_n, next_act_n, use_target_model=True)
        return self.alg.learn(obs_n, act_n, reward_n[self.alg.agent_index] + self.alg.gamma * next_q.detach())


def play(env, agents, learning):
    obs_n, total, done_n = env.reset(), 0.0, [False]
    while not all(done_n):
        act_n = [(agent.sample if learning else agent.predict)(obs) for agent, obs in zip(agents, obs_n, strict=True)]
        next_obs_n, reward_n, done_n, _ = env.step(act_n)
        for index, agent in enumerate(agents if learning else []):  # an episode ends only by its time limit
            agent.memory.append(obs_n[index], act_n[index], reward_n[index], next_obs_n[index], False)
        obs_n, total = next_obs_n, total + sum(reward_n)
    return total


parser = argparse.ArgumentParser()
parser.add_argument("--env", default="simple_speaker_listener")
parser.add_argument("--episodes", type=int, default=4_000)
parser.add_argument("--continuous_actions", action="store_true")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

env = MAenv(args.env, args.continuous_actions)
env.seed(args.seed)
np.random.seed(args.seed)
paddle.seed(args.seed)
agents, joint_dim = [], sum(env.obs_shape_n) + sum(env.act_shape_n)
for index, dims in enumerate(zip(env.obs_shape_n, env.act_shape_n, strict=True)):
    model = ParticleModel(*dims, joint_dim, args.continuous_actions)
    rates = {"actor_lr": 3e-3, "critic_lr": 5e-3}
    algorithm = parl.algorithms.MADDPG(model, index, env.action_space, gamma=0.95, tau=0.02, **rates)
    agents.append(Particle(algorithm, *dims))

for episode in range(args.episodes):
    play(env, agents, learning=True)
    for agent in agents * 2 if episode >= 20 else []:
        agent.learn(agents)

env.seed(args.seed + 1_000)
logger.info(f"Return {np.mean([play(env, agents, learning=False) for _ in range(100)]):.1f}")
