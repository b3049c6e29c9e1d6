"""The MountainCar preset in plain eager Paddle, with `paddle.optimizer.Adam`: the yardstick of speed/command.py.

It is written as a careful user would, and does less than parlkit: no logs, checkpoints or periodic
evaluation. It reads the preset's numbers from parlkit, and uses nothing else of it.
"""

import copy
from collections import deque

import gymnasium
import numpy as np
import paddle
from paddle import nn

from parlkit.recipes import DQNSettings, resolve

s = resolve(DQNSettings, {"env": "MountainCar-v0"})
env, rng = gymnasium.make(s.env), np.random.default_rng(s.seed)
low, high = env.observation_space.low, env.observation_space.high
paddle.seed(s.seed)
first, second = s.hidden
model = nn.Sequential(nn.Linear(2, first), nn.ReLU(), nn.Linear(first, second), nn.ReLU(), nn.Linear(second, 3))
target = copy.deepcopy(model)
optimizer = paddle.optimizer.Adam(s.lr, parameters=model.parameters())


def scaled(obs):
    return 4 * (obs - low) / (high - low) - 2


@paddle.no_grad()
def greedy(obs):
    return int(model(paddle.to_tensor(obs[None])).numpy().argmax())


def update(rows):
    obs, next_obs, reward, discount = map(paddle.to_tensor, (rows[:, 0:2], rows[:, 2:4], rows[:, 5:6], rows[:, 6:7]))
    with paddle.no_grad():
        wanted = reward + discount * target(next_obs).max(axis=1, keepdim=True)
    q = model(obs).take_along_axis(paddle.to_tensor(rows[:, 4:5].astype(np.int64)), axis=1)
    nn.functional.mse_loss(q, wanted).backward()
    optimizer.step()
    optimizer.clear_grad()


memory, stored = np.zeros((s.mem_size, 7), np.float32), 0
window, updates, held = deque(), 0, 0
obs = scaled(env.reset(seed=s.seed)[0])
for step in range(1, s.steps + 1):
    epsilon = s.epsilon_end + (1 - s.epsilon_end) * max(0, 1 - step / s.epsilon_steps)
    if held:
        held -= 1
    elif rng.random() < epsilon:
        action, held = int(rng.integers(3)), min(rng.zipf(s.hold_exponent), s.max_hold) - 1
    else:
        action = greedy(obs)
    raw, reward, terminated, truncated, _ = env.step(action)
    window.append((obs, action, reward))
    obs = scaled(raw)
    while len(window) == s.n_step or (window and (terminated or truncated)):
        total = sum(s.gamma**k * paid for k, (_, _, paid) in enumerate(window))
        discount = s.gamma ** len(window) * (not terminated)
        start, taken, _ = window.popleft()
        memory[stored % s.mem_size] = *start, *obs, taken, total, discount
        stored += 1
    if terminated or truncated:
        obs, held = scaled(env.reset()[0]), 0
    for _ in range(s.updates_per_round if step > s.warmup and step % s.update_every == 0 else 0):
        optimizer.set_lr(s.lr * max(0.0, 1 - updates / s.planned_updates))
        update(memory[rng.integers(min(stored, s.mem_size), size=s.batch_size)])
        updates += 1
        if updates % s.sync_every == 0:
            target.set_state_dict(model.state_dict())

total = 0.0
for _ in range(s.final_episodes):
    raw, done = env.reset()[0], False
    while not done:
        raw, reward, terminated, truncated, _ = env.step(greedy(scaled(raw)))
        total, done = total + reward, terminated or truncated
print(f"Final return {total / s.final_episodes:.5g}")
