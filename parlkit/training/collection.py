"""Writes an agent's rollouts to a data set."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from parlkit.agents import ActionNoise, EpsilonGreedy
from parlkit.agents.controller import Actor
from parlkit.agents.env_agent import EnvAgent
from parlkit.data import Step
from parlkit.datasets.arrays.native import Writer
from parlkit.envs import Envs, EnvSource, Episode, Spaces
from parlkit.envs.infos import numbers_in
from parlkit.envs.spaces.actions import MAX_ACTIONS
from parlkit.envs.spaces.factored import FactoredActions
from parlkit.envs.spaces.spaces import is_team
from parlkit.envs.stepper import COLLECTION
from parlkit.errors import EnvFailure, Interrupted, require
from parlkit.training.evaluation import Evaluation, as_actor, greedy_actions
from parlkit.training.signals import StopSignals


def write_rollouts(
    policy: Any,
    source: EnvSource,
    out: Path,
    transitions: int,
    *,
    epsilon: float = 0.0,
    noise: float = 0.0,
    seed: int = 0,
    origin: dict[str, Any] | None = None,
    quiet: bool = False,
    info: Sequence[str] = (),
) -> str:
    """The greedy action gets Gaussian `noise`, in [-1, 1] units, or with probability `epsilon` is uniform.

    Rewards and ends are the env's own, and the numbers that `info` names are kept too. Returns a summary.
    """
    agent = policy if isinstance(policy, EnvAgent) else as_actor(policy, source.spaces)
    several = agent.spaces.seats or is_team(agent.spaces.observation)
    require(not several, "A data set holds one agent's steps, and this is a game or a team of several.")
    require(transitions >= 1 and seed >= 0, "--transitions must be 1 or more, and --seed 0 or more.")
    require(
        not noise or agent.spaces.act_dim > agent.spaces.actions.mask_size,
        "--noise is for continuous actions. Use --epsilon.",
    )
    exploration = EpsilonGreedy(epsilon) if agent.spaces.discrete else ActionNoise(noise, epsilon=epsilon)
    about = {**(origin or {}), "env": source.name, "epsilon": epsilon, "noise": noise, "seed": seed}
    about |= {"env_kwargs": source.kwargs} if source.kwargs else {}
    about |= {"wrappers": source.interface} if source.interface else {}
    rng, episodes, steps = np.random.default_rng([seed, COLLECTION]), list[Episode](), 0
    target = out.absolute()  # the env may change the current folder
    with source.unshaped().open(seed=seed, family=COLLECTION) as envs:
        agent.spaces.check_within(envs.spaces, "env")
        require(envs.size == 1, "Collecting takes one env. Have the factory build one, and not a vector env.")
        stacks = source.is_atari and len(envs.spaces.observation.shape or ()) == 3
        envs.reset()
        spaces = _for_offline_learners(envs.spaces)
        writer = Writer(out if out.absolute() == target else target, spaces, about, stacks)
        signals = StopSignals(lambda: writer.busy, lambda: _closed(writer, out))
        try:
            with (
                signals,
                agent._aside(),
                closing(writer),
                tqdm(total=transitions, unit=" steps", unit_scale=True, disable=quiet or None) as bar,
            ):
                while steps < transitions and not signals.received:
                    envs.send(actions := _explore(agent, envs, exploration, rng))
                    agent._overrule(actions)
                    step, ended = envs.receive()
                    step = step._replace(extras={key: numbers_in(step, key) for key in info})
                    writer.add(step if spaces is envs.spaces else _with_joint_masks(step, envs.spaces, spaces))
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


def _for_offline_learners(spaces: Spaces) -> Spaces:
    """They number the combinations of several choices, so the data set does too, if that can be done."""
    joins = isinstance(spaces.actions, FactoredActions) and spaces.actions.combinations <= MAX_ACTIONS
    return spaces.with_options(spaces.options._replace(factored=False)) if joins else spaces


def _with_joint_masks(step: Step, factored: Any, joint: Any) -> Step:
    masks = {name: getattr(step, name) for name in ("mask", "next_mask") if getattr(step, name) is not None}
    apart = {name: factored.actions.masks_by_number(mask[0]) for name, mask in masks.items()}
    return step._replace(**{name: joint.actions.mask(mask)[None] for name, mask in apart.items()})


def _written(writer: Writer, out: Path) -> str:
    return f"Wrote {writer.rows:,} transitions to {out}" if writer.rows else "Wrote nothing"


def _closed(writer: Writer, out: Path) -> str:
    writer.close()
    return f"{_written(writer, out)}."


def _explore(agent: Actor, envs: Envs, exploration: Any, rng: np.random.Generator) -> np.ndarray:
    actions, greedy = envs.spaces.actions, greedy_actions(agent, envs)
    if isinstance(actions, FactoredActions):
        action, count = actions.from_env(greedy), len(actions.choices)
        action[:, count:] += exploration.scalars().get("noise", 0) * rng.standard_normal(action[:, count:].shape)
        random = rng.random() < exploration.epsilon
        return actions.to_env(
            actions.uniform(envs.mask if envs.mask is None else envs.mask[0], rng)[None] if random else action
        )
    if not agent.spaces.discrete:
        return actions.to_env(exploration.perturb(actions.from_env(greedy), rng))
    chosen = exploration.choose(1, actions.size, envs.mask, rng)
    return actions.to_env(np.array([chosen[0]])) if chosen else greedy
