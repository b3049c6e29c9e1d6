"""Evolution strategies on CartPole, as a PARL user would write them: an Algorithm with no gradient, on remote actors.

python -m parlkit.compat examples/parl/es.py    # it needs the `ray` extra
"""

import gym
import numpy as np
import paddle
import parl
from a2c import ACTORS, score
from dqn import arguments
from paddle import nn
from parl.utils import logger
from parl.utils.window_stat import WindowStat

PAIRS, SIGMA, LR = 5, 0.2, 0.1


class Policy(parl.Model):
    def __init__(self):
        super().__init__()
        self.hidden, self.out = nn.Linear(4, 8), nn.Linear(8, 2)

    def forward(self, obs):
        return self.out(paddle.tanh(self.hidden(obs)))


class ES(parl.Algorithm):
    def __init__(self, model):
        self.model = model

    def predict(self, obs):
        return self.model(obs)


class FlatAgent(parl.Agent):
    def predict(self, obs):
        return int(self.alg.predict(paddle.to_tensor(obs[None], dtype="float32")).argmax(axis=1).numpy())

    def get_flat_weights(self):
        return np.concatenate([array.ravel() for array in self.get_weights().values()])

    def set_flat_weights(self, flat):
        weights = self.get_weights()
        pieces = np.split(flat.astype("float32"), np.cumsum([array.size for array in weights.values()])[:-1])
        self.set_weights({name: own.reshape(weights[name].shape) for name, own in zip(weights, pieces, strict=True)})


@parl.remote_class(wait=False)
class Actor:
    def __init__(self, seed):
        self.env, self.agent, self.rng = gym.make("CartPole-v0"), FlatAgent(ES(Policy())), np.random.default_rng(seed)
        self.env.seed(seed)

    def sample(self, flat):
        noise = self.rng.standard_normal((PAIRS, len(flat)))
        return noise, [[self.play(flat + sign * SIGMA * row) for sign in (1, -1)] for row in noise]

    def play(self, flat):
        self.agent.set_flat_weights(flat)
        obs, done, steps = self.env.reset(), False, 0
        while not done:
            obs, _, done, _ = self.env.step(self.agent.predict(obs))
            steps += 1
        return steps


def main():
    args = arguments(steps=50_000)
    parl.connect("localhost:8037")
    actors = [Actor(args.seed * ACTORS + index) for index in range(ACTORS)]
    agent, steps, recent = FlatAgent(ES(Policy())), 0, WindowStat(3)
    flat = agent.get_flat_weights()
    while steps < args.steps:
        futures = [actor.sample(flat) for actor in actors]
        noise, returns = map(np.concatenate, zip(*(future.get() for future in futures), strict=True))
        flat = flat + LR * (returns[:, 0] - returns[:, 1]) @ noise / (len(noise) * (returns.std() + 1))
        steps += returns.sum()
        recent.add(returns.mean())
    logger.info(f"The last perturbations averaged {recent.mean:.1f}")
    agent.set_flat_weights(flat)
    score(agent, args.seed)


if __name__ == "__main__":
    main()
