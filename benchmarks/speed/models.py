"""Times DQN's update on both engines, for Models with dropout, batch norm, an LSTM and causal attention."""

import sys
import time
import warnings
from statistics import median

import parlkit  # before Paddle, whose libraries it sets up

# isort: split
import numpy as np
import paddle
from paddle import nn

from parlkit.algorithms import DQN
from parlkit.data import Batch

BATCH, STEPS, FEATURES, WIDTH, ACTIONS = 32, 8, 4, 64, 2  # an observation is STEPS frames of FEATURES numbers
WINDOWS, UPDATES = 15, 8  # the engines take turns, a window of updates each
LEAST_SPEEDUP = 2


class Dense(parlkit.Model):
    def __init__(self, extra) -> None:
        super().__init__()
        first, second = nn.Linear(STEPS * FEATURES, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.layers = nn.Sequential(first, extra(), nn.ReLU(), second, extra(), nn.ReLU(), nn.Linear(WIDTH, ACTIONS))

    def forward(self, obs):
        return self.layers(obs)


class Recurrent(parlkit.Model):
    def __init__(self) -> None:
        super().__init__()
        self.core, self.head = nn.LSTM(FEATURES, WIDTH), nn.Linear(WIDTH, ACTIONS)

    def forward(self, obs):
        return self.head(self.core(obs.reshape([-1, STEPS, FEATURES]))[0][:, -1])


class Attending(parlkit.Model):
    def __init__(self, width: int = WIDTH // 2) -> None:
        super().__init__()
        self.embed, self.head = nn.Linear(FEATURES, width), nn.Linear(width, ACTIONS)
        self.positions = self.create_parameter([STEPS, width])
        self.block = nn.TransformerEncoderLayer(width, 4, 2 * width, dropout=0.0)
        self.causal = paddle.triu(paddle.full([STEPS, STEPS], float("-inf")), 1)

    def forward(self, obs):
        tokens = self.embed(obs.reshape([-1, STEPS, FEATURES])) + self.positions
        return self.head(self.block(tokens, self.causal)[:, -1])


MODELS = {
    "Dropout, 64x64": lambda: Dense(lambda: nn.Dropout(0.1)),
    "Batch norm, 64x64": lambda: Dense(lambda: nn.BatchNorm1D(WIDTH)),
    "LSTM of 64, over 8 steps": Recurrent,
    "Causal attention of 32, over 8 steps": Attending,
}


def seconds_per_update(algorithm: DQN, batch: Batch) -> float:
    start = time.perf_counter()
    for _ in range(UPDATES):
        algorithm.update(batch)
    return (time.perf_counter() - start) / UPDATES


def main() -> None:
    warnings.filterwarnings("ignore", "When training, we now always track")
    rng = np.random.default_rng(0)
    obs, next_obs = rng.standard_normal((2, BATCH, STEPS * FEATURES), np.float32)
    reward, discount = rng.random(BATCH, np.float32), np.full(BATCH, 0.99, np.float32)
    batch, misses = Batch(obs, rng.integers(ACTIONS, size=BATCH), reward, discount, next_obs), []
    print("| Model | Eager, ms | Compiled, ms | Times faster |\n| --- | --- | --- | --- |")
    for name, make in MODELS.items():
        both = [DQN(make(), engine=engine) for engine in ("eager", "compiled")]
        windows = [[seconds_per_update(each, batch) for each in both] for _ in range(WINDOWS + 2)][2:]
        eager, compiled = (median(times) * 1000 for times in zip(*windows, strict=True))
        speedup = median(slow / fast for slow, fast in windows)
        print(f"| {name} | {eager:.2f} | {compiled:.2f} | {speedup:.1f} |")
        if speedup < LEAST_SPEEDUP or not both[1].step.compiled:
            misses.append(name)
    if misses:
        sys.exit(f"Not {LEAST_SPEEDUP} times as fast: {'; '.join(misses)}")


if __name__ == "__main__":
    main()
