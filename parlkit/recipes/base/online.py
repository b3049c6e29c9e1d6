"""The base of the recipes that learn in an env."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import parlkit
from parlkit import training, user_code
from parlkit.errors import require
from parlkit.recipes.base.recipe import Needs, Preset, Recipe, saved_config, setting
from parlkit.recipes.presets.inheritance import config_of, inherited
from parlkit.recipes.presets.tasks import EnvTask
from parlkit.settings.base import fields_of, unchecked
from parlkit.settings.loops import OnlineSettings
from parlkit.settings.resolution import Draft, settle
from parlkit.settings.task import Task

if TYPE_CHECKING:
    from parlkit.envs import AtariOptions, EnvSource, Spaces
    from parlkit.training.experience import OpenExperience

Online = TypeVar("Online", bound="OnlineRecipe")
LOGGED_DATA = ("data", *OnlineSettings.parsing)  # the settings with which a run starts from a log
_STACKS = Needs(
    "on this algorithm, off Atari",
    lambda run: run.source.is_atari or run.agent.spaces.options.frame_stack == (run.settings.frame_stack or 1),
)


_A_GAME = Needs("unless the env is a turn-based game", lambda run: run.agent.spaces.seats)
_NOT_IN_GAMES = ("actors", "data", "controller", "limit", "episode_limit", "budget", "single_env", "clip_rewards")
SELF_PLAY = ("opponent", "past_opponents", "random_opening")


def _within_the_budget(draft: Draft) -> Preset:
    """A quarter of it goes to four periodic evaluations and the final one."""
    if not (budget := draft.given.get("budget")):
        return {}
    steps = draft.given.get("steps", budget * 3 // 4)
    return {"steps": steps, "eval_every": -(-steps // 4)}


class OnlineRecipe(Recipe, OnlineSettings):
    """The env.

    This is the base of a recipe that learns by acting in an env. Its presets may be named for an env's id, or for a
    kind of env: `atari`, `goal`, `image`, or `tabular`, whose observations are all discrete. `reference` holds
    published settings, untuned.
    """

    algorithm = "custom"
    _rules = [_within_the_budget]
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
    drop_keys: tuple[str, ...] = setting(
        (), "keys of a Dict observation to leave out, such as text", fixed=True, rare=True
    )
    frame_stack: int | None = setting(
        None,
        "the latest observations that the network sees at once; none is 4 on Atari, else 1",
        ge=1,
        le=32,
        fixed=True,
        needs=_STACKS,
    )
    clip_rewards: bool | None = setting(None, "clip training rewards to [-1, 1]; none does so on Atari only", rare=True)
    single_env: bool = setting(
        False, "never open two envs at once: evaluate on the training env, between its episodes", rare=True
    )
    eval_env: str | None = setting(None, "another env to evaluate on, named as --env is", code=True)
    eval_env_kwargs: dict[str, Any] = setting(
        {}, "arguments for the evaluation env; without --eval_env, over --env_kwargs", rare=True
    )

    opponent: str | None = setting(
        None,
        "where agents compete, the one to beat in evaluation: random, a run or module:function; in a turn-based game, "
        "it takes the other seats in training too",
        code=True,
        needs=Needs("with one agent", lambda run: run.agent.spaces.seats or run.settings._several_agents),
    )
    past_opponents: float = setting(
        0.25, "the share of self-play games that are against a past policy", ge=0, le=1, needs=_A_GAME, rare=True
    )
    random_opening: float = setting(
        0.5,
        "a training game opens with random moves, for up to this share of its usual length",
        ge=0,
        le=1,
        needs=_A_GAME,
        rare=True,
    )

    def __post_init__(self) -> None:
        """A program that makes its settings by hand resumes a run with the defaults that the run began with."""
        if saved := saved_config(vars(self)):
            from parlkit.settings import migrations  # it imports NumPy, which --help does without

            vars(self).update(migrations.former_defaults(saved, fields_of(type(self)).keys() - self._given))
        super().__post_init__()

    def _check(self) -> None:
        super()._check()
        several = self.num_envs > 1 or self.subprocesses or self.actors or self.eval_env or self.eval_env_kwargs
        require(
            not (self.single_env and several),
            "--single_env holds just one env. Leave out --num_envs, --subprocesses, --actors and --eval_env.",
        )

    def _opponent(self) -> object:
        return self._player("opponent") if self.opponent not in (None, "random") else self.opponent

    def _player(self, setting: str) -> object:
        """The controller or the saved policy that a setting names."""
        name = getattr(self, setting)
        if user_code.is_code(name):
            return self.code_of(setting)
        saved = config_of(name)  # it may have had the code that this run has
        recipe = type(self) if saved["algorithm"] == self.algorithm else None
        model = getattr(self, "model", None) if saved["settings"].get("model") else None
        return parlkit.load(name, algorithm=recipe, model=model)

    def make_source(self, spaces: Spaces | None = None) -> EnvSource:
        from parlkit.envs import EnvSource, SpaceOptions

        stack = (self.frame_stack or 1) if self._stacks_frames else 1
        asked = SpaceOptions("flat", stack, self.drop_keys, self._rounds_actions, self._factors_actions)
        asked = asked._replace(team=self._several_agents)
        options = spaces.options if spaces else self._as_its_weights_need(asked)
        wrappers = self.code_of("wrappers") or ()
        build = partial(EnvSource, atari=self._atari_options(), options=options, wrappers=wrappers)
        apart = not spaces and (self.eval_env or self.eval_env_kwargs)
        return build(
            user_code.value_of(self.env),
            self.env_kwargs,
            clip_rewards=bool(self.clip_rewards),
            single=self.single_env,
            evaluation=build(*self._evaluated()) if apart else None,
        )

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
        for name in _NOT_IN_GAMES if source.spaces.seats else ():
            require(not getattr(self, name, None), f"--{name} can't be used in a turn-based game. Leave it out.")
        return training.train_online(self.new_agent(source), source, self, hooks, experience=experience)

    @classmethod
    def with_preset(cls: type[Online], given: Mapping[str, Any]) -> Online:
        unseen = cls._unseen_task(given)
        first = unchecked(cls, settle(cls, unseen, given))
        task = EnvTask(first.make_source(), unseen.inherited, given.get("init_from"))
        return cls(**settle(cls, task, {"env": first.env, **given}))  # a preset that `auto` picks can't change the env

    @classmethod
    def _unseen_task(cls, given: Mapping[str, Any]) -> Task:
        return Task(inherited(given) if given.get("init_from") else {})
