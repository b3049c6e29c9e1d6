"""The base of the recipes that learn in an env."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from parlkit import training, user_code
from parlkit.errors import require
from parlkit.recipes.base.inheritance import frames_of, inherited
from parlkit.recipes.base.recipe import Needs, Preset, Recipe, saved_config, setting
from parlkit.settings import migrations as first_release
from parlkit.settings.base import draft, fields_of
from parlkit.settings.loops import OnlineSettings

if TYPE_CHECKING:
    from parlkit.envs import AtariOptions, EnvSource, Spaces
    from parlkit.training.experience import OpenExperience

IMAGES: Preset = {"hidden": (256,), "batch_size": 32, "lr": 5e-4, "update_every": 4, "mem_size": 30_000}
_STACKS = Needs(
    "on this algorithm, off Atari",
    lambda run: run.source.is_atari or run.agent.spaces.options.frame_stack == (run.settings.frame_stack or 1),
)


@dataclass(frozen=True, kw_only=True)
class OnlineRecipe(Recipe, OnlineSettings):
    """The env.

    This is the base of a recipe that learns by acting in an env. Its presets may be named for an env's id, or for a
    kind of env: `atari`, `goal`, `image`, or `tabular`, whose observations are all discrete. `reference` holds
    published settings, untuned.
    """

    algorithm = "custom"
    _rounds_actions: ClassVar[bool] = False  # whether a Box of whole numbers is continuous to it
    _factors_actions: ClassVar[bool] = False
    _stacks_frames: ClassVar[bool] = True
    _several_agents: ClassVar[bool] = False

    wrappers: tuple[str, ...] = setting(
        (),
        "wrappers for the env, as module:Wrapper, innermost first; scores are by its own reward",
        fixed=True,
        code=True,
    )
    drop_keys: tuple[str, ...] = setting((), "keys of a Dict observation to leave out, such as text", fixed=True)
    frame_stack: int | None = setting(
        None,
        "the latest observations that the network sees at once; none is 4 on Atari, else 1",
        ge=1,
        le=32,
        fixed=True,
        needs=_STACKS,
    )
    clip_rewards: bool | None = setting(None, "clip training rewards to [-1, 1]; none does so on Atari only")
    single_env: bool = setting(False, "never open two envs at once: evaluate on the training env, between its episodes")
    eval_env: str | None = setting(None, "another env to evaluate on, named as --env is", code=True)
    eval_env_kwargs: dict[str, Any] = setting(
        {}, "arguments for the evaluation env; without --eval_env, over --env_kwargs"
    )

    def __post_init__(self) -> None:
        """A program that makes its settings by hand resumes an old run with the defaults that the run began with."""
        if (saved := saved_config(vars(self))) and saved["version"] == 1:
            then = first_release.completed(type(self), saved.get("settings", {}))
            changed = first_release.Q_DEFAULTS | first_release.ACTOR_CRITIC_DEFAULTS
            kept = then.keys() & changed.keys() & fields_of(type(self)).keys() - self._given
            vars(self).update({name: then[name] for name in kept})
        super().__post_init__()

    def _check(self) -> None:
        super()._check()
        several = self.num_envs > 1 or self.subprocesses or self.actors or self.eval_env or self.eval_env_kwargs
        require(
            not (self.single_env and several),
            "--single_env holds just one env. Leave out --num_envs, --subprocesses, --actors and --eval_env.",
        )

    def make_source(self, spaces: Spaces | None = None) -> EnvSource:
        from parlkit.envs import EnvSource, SpaceOptions

        stack = (self.frame_stack or 1) if self._stacks_frames else 1
        asked = SpaceOptions("flat", stack, self.drop_keys, self._rounds_actions, self._factors_actions)
        asked = asked._replace(team=self._several_agents)
        options = spaces.options if spaces else self._as_its_weights_need(asked)
        shared: dict[str, Any] = {
            "atari": self._atari_options(),
            "options": options,
            "wrappers": self.code_of("wrappers") or (),
        }
        evaluation = None
        if not spaces and (self.eval_env or self.eval_env_kwargs):
            evaluation = EnvSource(*self._evaluated(), **shared)
        own: dict[str, Any] = {
            "clip_rewards": bool(self.clip_rewards),
            "single": self.single_env,
            "evaluation": evaluation,
        }
        return EnvSource(user_code.value_of(self.env), self.env_kwargs, **shared, **own)

    def _evaluated(self) -> tuple[Any, dict[str, Any]]:
        kwargs = self.eval_env_kwargs if self.eval_env else self.env_kwargs | self.eval_env_kwargs
        return user_code.value_of(self.eval_env or self.env), kwargs

    def _atari_options(self) -> AtariOptions:
        from parlkit.envs import AtariOptions

        return AtariOptions(frame_stack=self.frame_stack or 4, clip_rewards=self.clip_rewards is not False)

    def run_loop(self, hooks: Sequence[training.Hook], experience: OpenExperience) -> training.Run:
        from parlkit.envs.spaces.spaces import is_team

        source = self.make_source()
        require(
            self._several_agents or not is_team(source.spaces.observation),
            f"{self.algorithm} trains one agent, and this env has several. Use mappo, maddpg or qmix.",
        )
        return training.train_online(self.new_agent(source), source, self, hooks, experience=experience)

    @classmethod
    def with_preset(cls, given: Mapping[str, Any]) -> Any:
        name = given.get("preset", "auto")
        first = cls.preset_values("default" if name == "auto" else name, given)
        source = draft(cls, first | dict(given)).make_source()
        if name == "auto":
            name, given = _fitting_preset(cls.presets, source), {"env": first.get("env", cls.env), **given}
        values = cls._fitted(name, cls.preset_values(name, given), source) | {**given, "preset": name}
        if source.is_atari and (start := given.get("init_from")):
            values |= {key: value for key, value in frames_of(start).items() if key in fields_of(cls).keys() - given}
        for key, value in {"frame_stack": 4 if source.is_atari else 1, "clip_rewards": source.is_atari}.items():
            values[key] = value if values.get(key, getattr(cls, key)) is None else values.get(key, getattr(cls, key))
        return cls(**values)

    @classmethod
    def _fitted(cls, name: str, preset: Preset, source: EnvSource) -> dict[str, Any]:
        """The preset, with any values that follow from the env."""
        return dict(preset)

    @classmethod
    def preset_values(cls, name: str, given: Mapping[str, Any]) -> Preset:
        preset = super().preset_values(name, given)
        if not given.get("init_from"):
            return preset
        return preset | {key: value for key, value in inherited(given).items() if key in fields_of(cls)}


def _fitting_preset(presets: Mapping[str, Preset], source: EnvSource) -> str:
    from parlkit.envs.goals import has_goals

    if source.spec is not None and source.spec.id in presets:
        return source.spec.id
    if source.is_atari:
        kind = "atari"
    elif has_goals(source.spaces):
        kind = "goal"
    else:
        kind = "image" if source.spaces.has_images else "default" if source.spaces.observations.numbers else "tabular"
    return kind if kind in presets else "default"
