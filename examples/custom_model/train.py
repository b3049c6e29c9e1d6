"""Your own Model, in your own loop, on the compiled engine. The same class works from the command line:

parlkit train dqn --env CartPole-v1 --model examples/custom_model/train.py:ResidualQ
"""

import parlkit  # isort: skip  (before Paddle, whose import it quietens)
import gymnasium
import paddle
from paddle import nn

from parlkit.agents import EpsilonGreedy, QAgent
from parlkit.algorithms import DQN
from parlkit.replay import ReplayMemory
from parlkit.schedules import Linear


class ResidualQ(parlkit.Model):
    def __init__(self, obs_dim: int, act_dim: int, width: int = 64) -> None:
        super().__init__()
        self.stem = nn.Linear(obs_dim, width)
        self.block = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(width, act_dim))

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        features = self.stem(obs)
        return self.head(features + self.block(features))


def main(steps: int = 30_000, seed: int = 0) -> None:
    env = gymnasium.make("CartPole-v1")
    spaces = parlkit.Spaces.of(env)
    paddle.seed(seed)
    model = ResidualQ(spaces.obs_dim, spaces.act_dim)
    agent = QAgent(
        DQN(model, gamma=0.99, lr=Linear(1e-3, 0, steps // 2), double_q=True),
        spaces,
        memory=ReplayMemory(steps, n_step=3),
        exploration=EpsilonGreedy(Linear(1.0, 0.05, steps // 5)),
        seed=seed,
    )

    obs, _ = env.reset(seed=seed)
    for step in range(1, steps + 1):
        action = agent.sample(obs)
        next_obs, reward, terminated, truncated, _ = env.step(action)
        agent.observe(parlkit.Step.single(obs, action, reward, next_obs, terminated, truncated))
        obs = env.reset()[0] if terminated or truncated else next_obs
        if step > 1_000 and step % 2 == 0:
            agent.update()
        if step % 5_000 == 0:
            print(f"step {step}: {parlkit.evaluate(agent, 'CartPole-v1')}")


if __name__ == "__main__":
    main()
