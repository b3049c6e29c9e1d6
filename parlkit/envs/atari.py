"""Atari games on ale-py's native vector env, with the usual preprocessing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from parlkit.data import Step
from parlkit.envs.backends import Backend, Outcome
from parlkit.envs.infos import Infos
from parlkit.envs.spaces.spaces import Spaces
from parlkit.tree import Tree

_AS_REGISTERED = ("repeat_action_probability", "full_action_space", "max_num_frames_per_episode", "continuous")
MAX_STEPS = 27_000  # the customary 30 minutes of play, at 4 frames a step


@dataclass(frozen=True)
class AtariOptions:
    """The preprocessing of an Atari game. Scores are always those of whole games, with unclipped rewards.

    Attributes:
        frame_size: The height and width of a greyscale frame, in pixels.
        frame_stack: The number of frames in an observation.
        life_loss: Whether a lost life is a terminal for learning. The game itself goes on.
        clip_rewards: Whether rewards are clipped to [-1, 1] for learning.
    """

    frame_size: int = 84
    frame_stack: int = 4
    life_loss: bool = True
    clip_rewards: bool = True

    @staticmethod
    def giving(spaces: Spaces) -> "AtariOptions":
        """The options that produce observations of this shape, or the defaults if they are not images.

        Args:
            spaces: Spaces whose observation may be a (frames, size, size) stack.
        """
        shape = spaces.observations.shape
        return AtariOptions(frame_size=shape[1], frame_stack=shape[0]) if len(shape) == 3 else AtariOptions()


def is_atari(spec: EnvSpec, kwargs: dict[str, Any]) -> bool:
    """Whether it is a game from pixels that the native env can play. Any other is built as it is registered."""
    own = spec.kwargs | kwargs
    plain = own.get("obs_type") != "ram" and own.get("mode") is None and own.get("difficulty") is None
    return spec.entry_point == "ale_py.env:AtariEnv" and plain


def time_limit_of(spec: EnvSpec, kwargs: dict[str, Any]) -> int:
    return kwargs.get("max_episode_steps") or spec.max_episode_steps or MAX_STEPS


class Atari(Backend):
    fps = 15.0
    evaluation_epsilon = 0.001  # a greedy policy may loop for ever, as by never serving the next ball
    steps_per_seed = 2_000  # seeding reloads the ROM, which takes as long as 250 steps

    def __init__(
        self, spec: EnvSpec, size: int, options: AtariOptions, kwargs: dict[str, Any], threads: int, render: bool
    ) -> None:
        from ale_py import ALEInterface, LoggerMode
        from ale_py.vector_env import AtariVectorEnv

        ALEInterface.setLoggerMode(LoggerMode.Error)
        game: dict[str, Any] = {
            "game": spec.kwargs["game"],
            "repeat_action_probability": 0.0,
            "num_envs": size,
            "num_threads": min(size, threads),
            "frameskip": 4,  # in place of the id's own, so that both kinds of id skip once
            "max_num_frames_per_episode": 4 * MAX_STEPS,
            "reward_clipping": False,
            "img_height": options.frame_size,
            "img_width": options.frame_size,
            "stack_num": options.frame_stack,
            **{name: spec.kwargs[name] for name in _AS_REGISTERED if name in spec.kwargs},
            **{name: value for name, value in kwargs.items() if name != "max_episode_steps"},
        }
        self._env = AtariVectorEnv(**game)
        # The native env can't render, so a twin plays the same seeds and actions in colour at full size.
        screen: dict[str, Any] = {"img_height": 210, "img_width": 160, "grayscale": False, "stack_num": 1}
        self._twin = AtariVectorEnv(**game | screen) if render else None
        self._screen: Any = None
        self.spaces, self.size, self._options = Spaces.of(self._env), size, options
        self._lives = self._lives_before = np.zeros(size, int)
        self._lengths, self._time_limit = np.zeros(size, int), time_limit_of(spec, kwargs)

    def reset(self, which: np.ndarray, seeds: Sequence[int | None]) -> tuple[Tree, Infos]:
        chosen = np.array([-1 if seed is None else seed for seed in seeds])[which]
        options = {"reset_mask": which}
        if self._twin is not None:
            self._screen = self._twin.reset(seed=chosen, options=options)[0]
        obs, info = self._env.reset(seed=chosen, options=options)
        self._lives, self._lengths[which] = info["lives"].copy(), 0
        return obs, [{}] * self.size

    def send(self, actions: np.ndarray) -> None:
        self._env.send(actions)
        if self._twin is not None:
            self._screen = self._twin.step(actions)[0]

    def receive(self) -> Outcome:
        obs, reward, terminated, truncated, info = self._env.recv()
        self._lives_before, self._lives = self._lives, info["lives"].copy()
        self._lengths += 1
        infos = [{"lives": lives} for lives in self._lives.tolist()]
        return Outcome(obs, reward.astype(float), terminated, truncated | (self._lengths >= self._time_limit), infos)

    def restore(self, seeds: Sequence[int], actions: Sequence[np.ndarray]) -> tuple[Tree, Infos]:
        # All envs step together, so each starts its replay just late enough for all to finish at once.
        length = max(map(len, actions))
        starts = np.array([length - len(own) for own in actions])
        script = np.stack([np.pad(own, (start, 0)) for own, start in zip(actions, starts, strict=True)], axis=1)
        obs, infos = self.reset(np.ones(self.size, bool), seeds)
        for time, row in enumerate(script.astype(np.int64), start=1):
            self.send(row)
            obs, _, terminated, truncated, *_ = self.receive()
            starting = starts == time
            if (which := terminated | truncated | starting).any():
                obs, infos = self.reset(
                    which, [seed if now else None for seed, now in zip(seeds, starting, strict=True)]
                )
        return obs, infos

    def for_learning(self, step: Step) -> Step:
        if self._options.life_loss:
            step = step._replace(terminated=step.terminated | (self._lives < self._lives_before))
        return step._replace(reward=step.reward.clip(-1, 1)) if self._options.clip_rewards else step

    def render(self) -> Any:
        return self._screen[0, 0]

    def close(self) -> None:
        self._env.close()
