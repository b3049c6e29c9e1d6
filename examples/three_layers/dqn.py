"""DQN on CartPole with nothing hidden: a network, a loss, a memory, a loop and their numbers.

python examples/three_layers/dqn.py
"""

import gymnasium
import paddle
from paddle import nn

import parlkit
from parlkit import agents, algorithms, engine, envs, replay, schedules


class Net(parlkit.Model):
    """The Model is the network. It maps (B, 4) observations to (B, 2) Q-values."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2))

    def forward(self, obs):
        return self.layers(obs)


class DQN(algorithms.QLearner):
    """The Algorithm is the loss. Its base class copies the Model to `target_model`, and takes the gradient steps."""

    def loss(self, obs, action, reward, discount, next_obs, next_mask, weight):
        q = self.model(obs).take_along_axis(action.unsqueeze(1), axis=1).squeeze(1)
        with paddle.no_grad():
            target = reward + discount * self.target_model(next_obs).max(axis=1)  # `discount` is 0 after a terminal
        return (target - q).square().mean(), q.mean(), target - q  # the loss, and then two statistics


def train(steps=20_000, seed=0):
    paddle.seed(seed)
    env = gymnasium.make("CartPole-v1")
    optimizer = engine.Adam(schedules.Linear(2e-3, 0.0, steps))

    # The Agent explores, keeps what it sees in the memory, and feeds the Algorithm batches from there.
    agent = agents.QAgent(
        DQN(Net(), gamma=0.99, optimizer=optimizer, tau=1.0, engine="auto"),
        envs.Spaces(env.observation_space, env.action_space),
        memory=replay.ReplayMemory(20_000, n_step=3),
        exploration=agents.EpsilonGreedy(schedules.Linear(1.0, 0.02, 3_000)),
        batch_size=64,
        sync_every=100,  # updates between copies of the Model to the target network
        seed=seed,
    )

    obs, score = env.reset(seed=seed)[0], 0.0
    for step in range(1, steps + 1):
        action = agent.sample(obs)
        next_obs, reward, terminated, truncated, _ = env.step(action)
        agent.observe(parlkit.Step.single(obs, action, reward, next_obs, terminated, truncated))
        if step > 500:
            agent.update()
        obs, score = next_obs, score + reward
        if terminated or truncated:
            print(f"step {step}: return {score:.0f}")
            obs, score = env.reset()[0], 0.0
    return agent


if __name__ == "__main__":
    train()
