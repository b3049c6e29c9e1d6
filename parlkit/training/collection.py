"""Writes an agent's rollouts to a data set."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from parlkit.agents import ActionNoise, EpsilonGreedy
from parlkit.datasets.native import Writer
from parlkit.envs import Envs, EnvSource, Episode
from parlkit.envs.stepper import COLLECTION
from parlkit.errors import EnvFailure, Interrupted, require
from parlkit.training.evaluation import Evaluation, greedy_actions
from parlkit.training.signals import StopSignals
from parlkit.training.stops import inside

if TYPE_CHECKING:
    from parlkit.agents.env_agent import EnvAgent


def write_rollouts(
    agent: EnvAgent,
    source: EnvSource,
    out: Path,
    transitions: int,
    *,
    epsilon: float = 0.0,
    noise: float = 0.0,
    seed: int = 0,
    origin: dict[str, Any] | None = None,
    quiet: bool = False,
) -> str:
    """The greedy action gets Gaussian `noise`, in [-1, 1] units, or with probability `epsilon` is uniform.

    Rewards and ends are the env's own. Returns a summary.
    """
    require(transitions >= 1 and seed >= 0, "--transitions must be 1 or more, and --seed 0 or more.")
    require(not noise or not agent.spaces.discrete, "--noise is for continuous actions. Use --epsilon.")
    exploration = EpsilonGreedy(epsilon) if agent.spaces.discrete else ActionNoise(noise, epsilon=epsilon)
    about = {**(origin or {}), "env": source.name, "epsilon": epsilon, "noise": noise, "seed": seed}
    about |= {"env_kwargs": source.kwargs} if source.kwargs else {}
    rng, episodes, steps = np.random.default_rng([seed, COLLECTION]), list[Episode](), 0
    target = out.absolute()  # the env may change the current folder
    with source.unshaped().open(seed=seed, family=COLLECTION) as envs:
        agent.spaces.check_within(envs.spaces, "env")
        require(envs.size == 1, "Collecting takes one env. Have the factory build one, and not a vector env.")
        stacks = source.is_atari and len(envs.spaces.observation.shape or ()) == 3
        envs.reset()
        writer = Writer(out if out.absolute() == target else target, envs.spaces, about, stacks)
        signals = StopSignals(lambda frames: inside(frames, writer), lambda _: _closed(writer, out))
        try:
            with (
                signals,
                closing(writer),
                tqdm(total=transitions, unit=" steps", unit_scale=True, disable=quiet or None) as bar,
            ):
                while steps < transitions and not signals.received:
                    envs.send(_explore(agent, envs, exploration, rng))
                    step, ended = envs.receive()
                    writer.add(step)
                    steps, episodes = steps + len(step.env), episodes + ended if ended else episodes
                    bar.update(len(step.env))
        except (Interrupted, EnvFailure) as error:
            if not signals.received:
                error.args = (f"{error} {_written(writer, out)}.",)
                raise
    summary = _written(writer, out) + (f": {Evaluation(episodes)}." if episodes else ".")
    if signals.received:
        raise signals.interruption(summary)
    return summary


def _written(writer: Writer, out: Path) -> str:
    return f"Wrote {writer.rows:,} transitions to {out}" if writer.rows else "Wrote nothing"


def _closed(writer: Writer, out: Path) -> str:
    writer.close()
    return f"{_written(writer, out)}."


def _explore(agent: EnvAgent, envs: Envs, exploration: Any, rng: np.random.Generator) -> np.ndarray:
    actions, greedy = envs.spaces.actions, greedy_actions(agent, envs)
    if not agent.spaces.discrete:
        return actions.to_env(exploration.perturb(actions.from_env(greedy), rng))
    random = exploration.choose(1, actions.size, envs.mask, rng)
    return actions.to_env(np.array([random[0]])) if random else greedy
