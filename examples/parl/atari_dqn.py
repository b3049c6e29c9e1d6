"""Double DQN on Atari frames, as a PARL user would write it. A good score takes millions of steps.

python -m parlkit.compat examples/parl/atari_dqn.py
"""

import random
from collections import deque

import gym
import numpy as np
import parl
from dqn import GreedyAgent, arguments
from paddle import nn
from parl.env.atari_wrappers import wrap_deepmind
from parl.utils import logger

GAME = "SpaceInvadersNoFrameskip-v4"


class ConvNet(parl.Model):
    def __init__(self, act_dim):
        super().__init__()
        convolutions = [nn.Conv2D(4, 16, 8, 4), nn.ReLU(), nn.Conv2D(16, 32, 4, 2), nn.ReLU(), nn.Flatten()]
        self.layers = nn.Sequential(*convolutions, nn.Linear(32 * 9 * 9, 256), nn.ReLU(), nn.Linear(256, act_dim))

    def forward(self, obs):
        return self.layers(obs / 255.0)


args = arguments(steps=10_000)
env = wrap_deepmind(gym.make(GAME), dim=84, obs_format="NCHW")
test_env = wrap_deepmind(gym.make(GAME), dim=84, obs_format="NCHW", test=True, test_episodes=1)
env.seed(args.seed)
test_env.seed(args.seed + 1_000)
random.seed(args.seed)
act_dim = env.action_space.n
agent = GreedyAgent(parl.algorithms.DDQN(ConvNet(act_dim), gamma=0.99, lr=3e-4), act_dim, args.steps)
memory = deque(maxlen=20_000)

obs = env.reset()
for step in range(args.steps):
    action = agent.sample(obs)
    next_obs, reward, done, _ = env.step(action)
    memory.append((obs, action, reward, next_obs, done))
    obs = env.reset() if done else next_obs
    if len(memory) >= 32 and step % 4 == 0:
        agent.learn(*map(np.array, zip(*random.sample(memory, 32), strict=True)))

obs = test_env.reset()
while not test_env.get_real_done():
    obs, _, done, _ = test_env.step(agent.predict(obs))
    if done:
        obs = test_env.reset()
logger.info(f"Return {np.mean(test_env.get_eval_rewards()):.1f}")
