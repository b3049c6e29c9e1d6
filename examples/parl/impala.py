"""IMPALA on CartPole, as a PARL user would write it: the actors run on, with old weights. It needs the `ray` extra.

python -m parlkit.compat examples/parl/impala.py
"""

import queue
import threading

import numpy as np
import paddle
import parl
from a2c import ACTORS, ENVS, GAMMA, LENGTH, draw, poles, score
from dqn import arguments
from parl.utils import LinearDecayScheduler, PiecewiseScheduler, logger
from parl.utils.window_stat import WindowStat
from ppo import GreedyAgent, PolicyAndValue


def new_agent():
    limits = {"clip_rho_threshold": 1.0, "clip_pg_rho_threshold": 1.0}
    return GreedyAgent(parl.algorithms.IMPALA(PolicyAndValue(4, 2), LENGTH, GAMMA, vf_loss_coeff=0.5, **limits))


@parl.remote_class
class Actor:
    def __init__(self, seed):
        self.envs, self.rng, self.agent = poles(seed), np.random.default_rng(seed), new_agent()
        self.obs = np.array(self.envs.reset())

    def sample(self, weights):
        self.agent.set_weights(weights)
        rows = []
        for _ in range(LENGTH):
            chances, logits = self.agent.alg.sample(paddle.to_tensor(self.obs, dtype="float32"))
            action = draw(chances, self.rng)
            next_obs, reward, done, _ = self.envs.step(action)
            rows.append((self.obs, action, logits.numpy(), np.multiply(reward, 0.1), done))
            self.obs = np.array(next_obs)
        return [np.concatenate(np.stack(column, axis=1)) for column in zip(*rows, strict=True)]


def main():
    args = arguments(steps=60_000)
    parl.connect("localhost:8010")
    agent, batches, rounds = new_agent(), queue.Queue(maxsize=2), args.steps // (ACTORS * ENVS * LENGTH)
    published = {"weights": agent.get_weights()}

    def collect(actor):
        for _ in range(rounds):
            batches.put(actor.sample(published["weights"]))

    for index in range(ACTORS):
        threading.Thread(target=collect, args=[Actor(args.seed * ACTORS + index)], daemon=True).start()
    rates, entropy_coeff = LinearDecayScheduler(2e-3, rounds * ACTORS), PiecewiseScheduler([(0, -0.01)])
    divergence = WindowStat(100)
    for _ in range(rounds * ACTORS):
        losses, kl = agent.alg.learn(
            *map(paddle.to_tensor, batches.get(timeout=120)), rates.step(), entropy_coeff.step()
        )
        published["weights"] = agent.get_weights()
        divergence.add(kl.numpy()[0])
    logger.info(
        f"The last loss was {losses.total_loss.numpy()[0]:.3g}, and the actors lagged by a KL of {divergence.mean:.2g}"
    )
    score(agent, args.seed)


if __name__ == "__main__":
    main()
