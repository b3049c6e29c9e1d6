"""DDPG, TD3, SAC, OAC or CQL on Pendulum, as a PARL user would write them.

python -m parlkit.compat examples/parl/pendulum.py --algorithm SAC
python -m parlkit.compat examples/parl/pendulum.py --algorithm CQL    # on the memory that SAC's run saved
"""

import argparse

import gym
import numpy as np
import paddle
import parl
from dqn import evaluate
from paddle import nn
from parl.env import ActionMappingWrapper, CompatWrapper
from parl.utils import ReplayMemory, logger


def mlp(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, outputs))


class ActorCritic(parl.Model):
    def __init__(self, obs_dim, act_dim, twin, gaussian):
        super().__init__()
        self.gaussian = gaussian
        self.actor = mlp(obs_dim, 2 * act_dim if gaussian else act_dim)
        self.critics = nn.LayerList([mlp(obs_dim + act_dim, 1) for _ in range(2 if twin else 1)])

    def policy(self, obs):
        if not self.gaussian:
            return paddle.tanh(self.actor(obs))
        mean, log_std = paddle.split(self.actor(obs), 2, axis=1)
        return mean, paddle.clip(log_std, min=-20.0, max=2.0)

    def value(self, obs, action):
        values = [critic(paddle.concat([obs, action], 1)) for critic in self.critics]
        return values[0] if len(values) == 1 else tuple(values)

    def Q1(self, obs, action):
        return self.critics[0](paddle.concat([obs, action], 1))

    def get_actor_params(self):
        return self.actor.parameters()

    def get_critic_params(self):
        return self.critics.parameters()


class SwingAgent(parl.Agent):
    def __init__(self, algorithm):
        super().__init__(algorithm)
        self.alg.sync_target(decay=0)

    def predict(self, obs):
        return self.alg.predict(paddle.to_tensor(obs.reshape(1, -1), dtype="float32")).cpu().numpy()[0]

    def sample(self, obs):
        if isinstance(self.alg, parl.algorithms.OAC):
            return self.alg.get_optimistic_exploration_action(paddle.to_tensor(obs[None], dtype="float32")).numpy()[0]
        if self.alg.model.gaussian:
            action, _ = self.alg.sample(paddle.to_tensor(obs.reshape(1, -1), dtype="float32"))
            return action.cpu().numpy()[0]
        action = self.predict(obs)
        return (action + np.random.normal(0, 0.1, action.shape)).clip(-1, 1)

    def learn(self, obs, action, reward, next_obs, terminal):
        batch = obs, action, np.expand_dims(reward, -1), next_obs, np.expand_dims(terminal, -1)
        return self.alg.learn(*(paddle.to_tensor(x, dtype="float32") for x in batch))


parser = argparse.ArgumentParser()
parser.add_argument("--algorithm", choices=["DDPG", "TD3", "SAC", "OAC", "CQL"], default="SAC")
parser.add_argument("--steps", type=int, default=8_000)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

env = ActionMappingWrapper(CompatWrapper(gym.make("Pendulum-v0")))
env.seed(args.seed)
np.random.seed(args.seed)
paddle.seed(args.seed)
obs_dim, act_dim = env.observation_space.shape[0], env.action_space.shape[0]
model = ActorCritic(obs_dim, act_dim, twin=args.algorithm != "DDPG", gaussian=args.algorithm in ("SAC", "OAC", "CQL"))
own = {
    "SAC": {"alpha": 0.2},
    "OAC": {"alpha": 0.2, "beta": 4.66, "delta": 2.0},
    "CQL": {"policy_eval_start": 200, "min_q_weight": 1.0},
}.get(args.algorithm, {})
algorithm = getattr(parl.algorithms, args.algorithm)(model, gamma=0.98, tau=0.02, actor_lr=2e-3, critic_lr=2e-3, **own)
agent, memory = SwingAgent(algorithm), ReplayMemory(100_000, obs_dim, act_dim)

if args.algorithm == "CQL":
    memory.load("pendulum-SAC.npz")
    for _ in range(args.steps):
        critic_loss, mse_loss, actor_loss, min_q = agent.learn(*memory.sample_batch(64))
else:
    obs, length, warmup = env.reset(), 0, min(1_000, args.steps // 2)
    for step in range(args.steps):
        action = agent.sample(obs) if step >= warmup else np.random.uniform(-1, 1, act_dim)
        next_obs, reward, done, _ = env.step(action)
        length += 1
        memory.append(obs, action, reward, next_obs, float(done) if length < env._max_episode_steps else 0)
        obs, length = (env.reset(), 0) if done else (next_obs, length)
        if step >= warmup:
            agent.learn(*memory.sample_batch(128))
    memory.save(f"pendulum-{args.algorithm}.npz")

env.seed(args.seed + 1_000)
logger.info(f"Return {evaluate(agent, env):.1f}")
