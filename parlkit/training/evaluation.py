"""Scores an agent's greedy policy, on envs of its own."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import zip_longest
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from parlkit import user_code
from parlkit.agents.controller import Actor, Controller
from parlkit.agents.env_agent import EnvAgent
from parlkit.data import Step
from parlkit.envs import AtariOptions, Envs, EnvSource, Episode, SpaceOptions, Spaces
from parlkit.envs.infos import numbers_in
from parlkit.envs.source import wrap
from parlkit.envs.stepper import TEST
from parlkit.errors import require
from parlkit.limits import Limit
from parlkit.notices import warn
from parlkit.training.games.opponents import RANDOM
from parlkit.training.games.ratings import Record, records
from parlkit.training.games.seating import Seated, sides_of
from parlkit.training.video import Video

MAX_STEPS = 30_000
_SECONDS_WITHOUT_A_BAR = 3


class Evaluation(NamedTuple):
    """The outcome of some episodes.

    Attributes:
        episodes: each one's return, length and success, in the order of their reset seeds.
        elo: in a run whose agents compete, the policy's rating.
        matches: in such a run, its games against `opponent`, `random` and `earlier`. `episodes` has the first of these.
    """

    episodes: list[Episode]
    elo: float | None = None
    matches: dict[str, "Evaluation"] = {}  # noqa: RUF012

    @property
    def returns(self) -> list[float]:
        """The undiscounted return of each episode."""
        return [episode.total_reward for episode in self.episodes]

    @property
    def mean(self) -> float:
        """The mean return."""
        return fmean(self.returns)

    @property
    def std(self) -> float:
        """The standard deviation of the returns."""
        return pstdev(self.returns)

    @property
    def success_rate(self) -> float | None:
        """The fraction of episodes whose last step reported `is_success`, if the env reports it."""
        reports = [episode.success for episode in self.episodes]
        return None if reports.count(None) == len(reports) else fmean(map(bool, reports))

    @property
    def by_agent(self) -> dict[str, float]:
        """With several agents, each one's mean return by name. Otherwise it is empty."""
        rows = [episode.by_agent for episode in self.episodes if episode.by_agent]
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: fmean(row[name] for row in rows if name in row) for name in names}

    @property
    def by_seat(self) -> dict[str, Record]:
        """After a match, the wins, draws and losses in each seat. Otherwise it is empty."""
        return records(self.episodes)

    def mean_of(self, key: str, per_episode: bool = False) -> float:
        """The mean of a number in `info` that the evaluation was asked for.

        Args:
            key: its name.
            per_episode: give the mean of its sum over an episode, and not its mean over steps.
        """
        require(key in (self.episodes[0].totals or ()), f"This evaluation did not follow {key!r}. Give it as info=.")
        total = sum((episode.totals or {})[key] for episode in self.episodes)
        return total / (len(self.episodes) if per_episode else sum(episode.length for episode in self.episodes))

    def _against(self, limits: Sequence[Limit]) -> dict[Limit, float]:
        return {limit: self.mean_of(limit.key, limit.per_episode) for limit in limits}

    def __str__(self) -> str:
        success = "" if self.success_rate is None else f", success {self.success_rate:.2f}"
        elo = "" if self.elo is None else f"Elo {self.elo:.0f} and "
        return f"{elo}return {self.mean:.5g} +/- {self.std:.3g}{success} over {len(self.episodes)} episodes"


def evaluate(
    agent: Any,
    env: Any,
    episodes: int = 10,
    *,
    seed: int = 0,
    max_steps: int = MAX_STEPS,
    video: str | os.PathLike[str] | None = None,
    info: Sequence[str] = (),
    opponent: Any = None,
    watch: Callable[[Step], None] | None = None,
) -> Evaluation:
    """Score an agent's greedy policy, or a controller, from reset seeds that training never uses.

    Args:
        agent: a trained or loaded agent, or a finished run. Or a controller: a function from an observation to an
            action, or an object with such a `predict` and perhaps a `reset`.
        env: an id, a function that builds an env, an `EnvSource`, or an env or vector env that training isn't using.
            An id or an env's class gets the `wrappers` that the agent learned under. Any other must have them.
        episodes: how many to play.
        seed: decides their reset seeds.
        max_steps: an episode that lasts this long is cut off, with a warning.
        video: an .mp4 or a .gif to record them in. An env that you build then needs `render_mode="rgb_array"`.
        info: keys of numbers in `info` to follow, for `Evaluation.mean_of`.
        opponent: where agents compete, who takes the other seats: `"random"`, which is the default, or another policy
            or a controller. The episodes are shared out among the seats, and the returns are the policy's own.
        watch: called with each `Step`.
    """
    require(episodes >= 1 and max_steps >= 1, "Evaluation needs at least 1 episode and 1 step.")
    require(seed >= 0, f"The seed must be 0 or more, not {seed}.")
    agent, info = policy_in(agent), keys_in(info)
    if isinstance(env, str) or callable(env):
        env = source_for(agent, env)
    with ExitStack() as stack:
        if isinstance(env, EnvSource):
            opened = env.unbounded().open(seed=seed, family=TEST, max_steps=max_steps, render=bool(video))
            envs = stack.enter_context(opened)
        else:
            envs = Envs(wrap(env, _options_of(agent), grows=True), seed, TEST, max_steps)
        actor = as_actor(agent, envs.spaces)
        opponent = opponent if opponent == RANDOM else policy_in(opponent)
        if video:
            return record(actor, envs, episodes, Path(video), opponent=opponent, keys=info, watch=watch)
        return match(actor, envs, episodes, opponent=opponent, keys=info, watch=watch)


def keys_in(info: str | Sequence[str]) -> list[str]:
    return [info] if isinstance(info, str) else list(dict.fromkeys(info))


def policy_in(given: Any) -> Any:
    """A finished run's agent, and anything else as it is."""
    policy = getattr(given, "agent", given) if isinstance(given, os.PathLike) else given
    require(not isinstance(policy, str | os.PathLike), f"{given} is a path. Give what parlkit.load makes of it.")
    return policy


def as_actor(policy: Any, spaces: Spaces) -> Actor:
    """An agent as it is, and anything else as a controller in these spaces."""
    return policy if isinstance(policy, EnvAgent | Controller) else Controller(policy, spaces)


def _options_of(policy: Any) -> SpaceOptions:
    return policy.spaces.options if isinstance(policy, EnvAgent | Controller) else SpaceOptions()


def source_for(agent: Any, env: Any, kwargs: dict[str, Any] | None = None) -> EnvSource:
    """Envs that show what this agent was trained to see. An id or an env's class gets the agent's wrappers."""
    if not isinstance(agent, EnvAgent | Controller):
        return EnvSource(env, kwargs)
    build = partial(EnvSource, env, kwargs, AtariOptions.giving(agent.spaces), options=agent.spaces.options)
    source = build()
    if agent.wrappers and source.is_bare:
        return build(wrappers=[user_code.find(name, "--wrappers") for name in agent.wrappers])
    return source


def record(agent: Actor, envs: Envs, episodes: int, path: Path, **options: Any) -> Evaluation:
    with closing(Video(path, envs.fps)) as video:
        return match(agent, envs, episodes, on_step=lambda: video.add(envs.render()), **options)


def match(agent: Actor, envs: Envs, episodes: int, opponent: Any = None, **options: Any) -> Evaluation:
    """As `play`, but where agents compete it takes each side in turn, from the same reset seeds."""
    if not (sides := sides_of(agent, opponent is not None)):
        require(opponent is None, "An opponent needs a turn-based game, or agents whose returns differed in training.")
        if not (seats := agent.spaces.seats):
            return play(agent, envs, episodes, **options)
        sides = [tuple(seats.names)]
    if allowance := options.get("allowance"):
        options["allowance"] = allowance // len(sides)
    games: list[Episode] = []
    for side in sides:
        seated = Seated(agent, RANDOM if opponent is None else opponent, side, sides, envs, envs._seed_of(0, 0))
        games += map(seated.judged, play(seated, envs, -(-episodes // len(sides)), **options).episodes)
    return Evaluation(games)


def greedy_actions(agent: Actor | Seated, envs: Envs) -> Any:
    for env, length in enumerate(envs.lengths):
        if not length:
            agent.reset_greedy(env)
    return agent.act(envs.obs, False, agent._all_legal(envs.size) if envs.mask is None else envs.mask)


def play(
    agent: Actor | Seated,
    envs: Envs,
    episodes: int,
    on_step: Callable[[], None] | None = None,
    warn_of_cap: bool = True,
    first: int = 0,
    *,
    quiet: bool = False,
    stop_at_cap: bool = False,
    watch: Callable[[Step], None] | None = None,
    keys: Sequence[str] = (),
    allowance: int | None = None,
) -> Evaluation:
    """Each env plays its own share of the episodes: taking the first to finish would favour short ones.

    The episodes come in the order of their reset seeds. With one env, they start from seed number `first`.
    With `stop_at_cap`, an env whose episode had to be cut off plays no more, since it may never end one.
    It takes at most `allowance` steps, and starts no episode that would pass that if it were the longest so far.
    """
    agent.spaces.check_within(envs.spaces, "env")
    owed = [len(range(env, episodes, envs.size)) for env in range(envs.size)]
    shares: list[list[Episode]] = [[] for _ in owed]
    totals, taken, longest = np.zeros((envs.size, len(keys))), 0, 0
    envs.reset(from_seed=first)
    description, interval = f"Evaluating {episodes} episodes", 0.2 if sys.stderr.isatty() else 10.0
    timing = {"delay": _SECONDS_WITHOUT_A_BAR, "mininterval": interval}
    bar = tqdm(desc=description, unit=" steps", unit_scale=True, leave=False, disable=quiet, **timing)
    with bar, agent._aside():
        while any(owed) and (
            allowance is None or taken + envs.size * (1 if any(envs.lengths) else max(1, longest)) <= allowance
        ):
            if on_step is not None:
                on_step()
            envs.send(envs._as_evaluated(greedy_actions(agent, envs)))
            step, ended = envs.receive()
            taken += envs.size
            if watch is not None:
                watch(step if all(owed) else step.select(np.array(owed)[step.env] > 0))
            for column, key in enumerate(keys if len(step.env) else ()):
                totals[step.env, column] += numbers_in(step, key)
            for episode in [episode for episode in ended if owed[episode.env]]:
                owed[episode.env] = 0 if episode.capped and stop_at_cap else owed[episode.env] - 1
                own = dict(zip(keys, totals[episode.env].tolist(), strict=True))
                shares[episode.env].append(episode._replace(totals=own or None))
                totals[episode.env], longest = 0, max(longest, episode.length)
                bar.set_postfix_str(f"{sum(map(len, shares))} done", refresh=False)
            bar.update(envs.size)
    played = [episode for turn in zip_longest(*shares) for episode in turn if episode is not None]
    capped = [episode for episode in played if episode.capped]
    if capped and warn_of_cap:
        fewer = f" It may never end, so the other {episodes - len(played)} were not played." * (len(played) < episodes)
        warn(
            f"{len(capped)} of {len(played)} evaluation episodes had not ended at the cap of {capped[0].length:,} "
            f"steps, and were cut off there.{fewer} Give the env a time limit, as with --env_kwargs "
            f"max_episode_steps=1000, or change {'--eval_max_steps' if allowance is None else '--budget'}."
        )
    require(all(abs(e.total_reward) < float("inf") for e in played), "The env's reward is not finite in evaluation.")
    return Evaluation(played)
