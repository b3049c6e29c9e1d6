"""What every recipe says: its settings, its presets, and how its Model, Algorithm, memory and Agent are made."""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import parlkit
from parlkit import models, user_code
from parlkit.errors import UsageError
from parlkit.notices import warn
from parlkit.recipes.presets.inheritance import config_of
from parlkit.settings.base import Preset, Settings, fields_of
from parlkit.settings.fields import Needs, setting
from parlkit.settings.loops import GAMMA, SETS, RunSettings

if TYPE_CHECKING:
    from parlkit.agents.env_agent import EnvAgent
    from parlkit.algorithms import Algorithm
    from parlkit.data import State
    from parlkit.engine import Engine
    from parlkit.envs import EnvSource, SpaceOptions, Spaces
    from parlkit.models import Model
    from parlkit.training import Hook, Run
    from parlkit.training.experience import OpenExperience

    Mixin = RunSettings  # the loop's settings are there by the time that a recipe is used
else:
    Mixin = Settings

__all__ = ["Needs", "Preset", "Recipe", "setting"]
R = TypeVar("R", bound="Recipe")
_PADDING = Needs(
    "without a Sequence or a Graph", lambda run: len(run.agent.spaces.sets) > len(run.agent.spaces.options.entities)
)
_GRAPH = Needs("without a Graph", lambda run: any(each.parts.links for each in run.agent.spaces.sets))


class Recipe(Mixin):
    """Learning.

    A recipe is an algorithm as the commands know it: its fields are its settings, and its `make_` methods build its
    parts. Subclass a built-in recipe, or some `groups` and then `OnlineRecipe` or `OfflineRecipe`.

    Attributes:
        algorithm: the name that its runs record. A subclass that overrides a method and doesn't set this is named
            after its class.
        presets: named changes to the defaults. `--preset auto` takes the one named for the env's id, or else for its
            kind. A subclass inherits them, apart from the settings to which it gives defaults of its own.
        omits: the inherited settings that it does not take, each with a sentence for the user who gives one. They are
            not flags, and keep their defaults. A subclass takes one back by giving it a default.
    """

    gamma: float = setting(GAMMA, "the discount factor", ge=0, le=1)
    batch_size: int = setting(64, "transitions in each gradient update", ge=1, le=65_536)
    precision: Literal["auto", "float32", "bfloat16"] = setting(
        "auto",
        "of the products in large layers; auto is bfloat16 for Atari and for wide SAC, on a CPU that has it",
        needs=Needs(
            "on the eager engine", lambda run: run.settings.engine != "eager" or run.settings.precision == "float32"
        ),
        rare=True,
    )
    entities: tuple[str, ...] = setting(
        (),
        "KEY or KEY:MASK_KEY ...: a Box with a row for each entity is a set; obs is the whole observation",
        fixed=True,
    )
    pick_from: str | None = setting(
        None, "the key of the set or graph into which the action is an index, or obs", fixed=True
    )
    max_entities: int | None = setting(
        None,
        "the size to which training pads a Sequence or Graph; none is 32, or with --pick_from the number of actions",
        ge=2,
        le=10_000,
        fixed=True,
        needs=_PADDING,
        rare=True,
    )
    max_edges: int | None = setting(
        None,
        "the same for a Graph's edges; none is 4 for each entity",
        ge=1,
        le=50_000,
        fixed=True,
        needs=_GRAPH,
        rare=True,
    )

    def __init_subclass__(cls) -> None:
        own, parent = dict(vars(cls)), super(cls, cls)
        super().__init_subclass__()
        methods = {name for name, value in own.items() if hasattr(value, "__get__") and not name.startswith("__")}
        if "algorithm" not in own and any(hasattr(parent, name) for name in methods - {"_check", "planned_updates"}):
            cls.algorithm = cls.__name__.lower()
        for name in [name for name in own if name.islower() and name[0] != "_" and not hasattr(parent, name)]:
            _warn_of_a_slip(cls, name, name in methods)

    def make_model(self, spaces: Spaces) -> Model:
        """The networks. `groups.Network.build_model` makes one that obeys `--model` and `--hidden`."""
        raise self._lacks("make_model")

    def make_algorithm(self, model: Model, spaces: Spaces) -> Algorithm:
        """The losses, optimisers and target networks.

        Args:
            model: what `make_model` gave.
        """
        raise self._lacks("make_algorithm")

    def make_memory(self, source: Any) -> Any:
        """The memory that the agent learns from. A loaded agent has none."""
        raise self._lacks("make_memory")

    def make_agent(self, algorithm: Any, spaces: Spaces, memory: Any) -> EnvAgent:
        """The agent, with its exploration.

        Args:
            algorithm: what `make_algorithm` gave.
            memory: what `make_memory` gave, or None for an agent that only acts.
        """
        raise self._lacks("make_agent")

    def make_source(self, spaces: Spaces | None = None) -> EnvSource:
        """The envs that `--env` and `--env_kwargs` name.

        Args:
            spaces: those of a saved agent or a data set, which decide how the env is read.
        """
        from parlkit.envs import AtariOptions, EnvSource

        atari, options = (AtariOptions.giving(spaces), spaces.options) if spaces else (None, None)
        return EnvSource(user_code.value_of(self.env), self.env_kwargs, atari, options=options)

    def make_engine(self) -> Engine:
        """The engine that `--engine`, `--threads` and `--precision` name."""
        return parlkit.engine.Engine(self.engine, self.threads, self.precision)

    def new_agent(self, source: Any) -> Any:
        """An agent to train, from the four `make_` methods. A recipe with several learners overrides this."""
        return self.make_agent(self._learner(source.spaces), source.spaces, self.make_memory(source))

    def saved_agent(self, spaces: Spaces, policy: State) -> EnvAgent:
        """The same with no memory, for `load`, which then gives it its policy."""
        return self.make_agent(self._learner(spaces), spaces, None)

    def run_loop(self, hooks: Sequence[Hook], experience: OpenExperience) -> Run:
        """Build an agent and run the loop. `parlkit.train` calls this.

        Args:
            hooks: the user's hooks.
            experience: where an online run's steps come from, as for `training.start`.
        """
        raise UsageError(f"{type(self).__name__} must be a subclass of OnlineRecipe or of OfflineRecipe.")

    def code_of(self, name: str) -> Any:
        """The user's object that a setting with `code=True` names, or a list of them for a tuple, or None.

        Args:
            name: the setting's name, such as `model`.
        """
        value = getattr(self, name)
        if value and self._kept.get(name, [None])[0] is not value:  # a file is imported once
            found = [user_code.find(each, f"--{name}") for each in ([value] if isinstance(value, str) else value)]
            self._kept[name] = value, found[0] if isinstance(value, str) else found
        return self._kept[name][1] if value else None

    @classmethod
    def with_preset(cls: type[R], given: Mapping[str, Any]) -> R:
        """The settings of a new run: `given`, over the preset that fits its env or data, over the defaults."""
        raise UsageError(f"{cls.__name__} must be a subclass of OnlineRecipe or of OfflineRecipe.")

    def _check(self) -> None:
        super()._check()
        if self.precision == "auto":  # settled now, so that the run records it
            is_built_in = "_built_in" in vars(type(self)) and not vars(self).get("model")
            halves = is_built_in and self.engine != "eager" and self._learns_in_bfloat16()
            object.__setattr__(self, "precision", "bfloat16" if halves and parlkit.engine.has_bfloat16() else "float32")

    def _learns_in_bfloat16(self) -> bool:
        """Whether runs like this one have been measured to learn as well as they do in float32."""
        return False

    def _as_its_weights_need(self, options: SpaceOptions) -> SpaceOptions:
        """As the run that it resumes or starts from read its spaces; or by parts, if the Model can take those."""
        saved, start = saved_config(vars(self)), vars(self).get("init_from")
        options = options._replace(**{name: value for name in SETS if (value := getattr(self, name))})
        saved = saved or (config_of(start) if start else None)
        if saved and "spaces" in saved:
            then = parlkit.Spaces.from_json(saved["spaces"]).options
            return options._replace(layout=then.layout, locked_outputs=then.locked_outputs)
        model = self.code_of("model") if vars(self).get("model") else None
        takes_parts = not callable(model) or "obs_parts" in models.keywords_of(model)
        return options._replace(layout="parts" if takes_parts else "flat")

    def _learner(self, spaces: Spaces) -> Any:
        self._seed_networks()
        return self.make_algorithm(self.make_model(spaces), spaces)

    def _seed_networks(self) -> None:
        """The layers that are made next get the seed's weights, on the device."""
        import paddle

        from parlkit.engine.tensors import use_device

        use_device(self.device)
        paddle.seed(self.seed)

    def _lacks(self, method: str) -> UsageError:
        return UsageError(f"{type(self).__name__} has no {method}. Write one, or list a group that has it first.")


def saved_config(values: Mapping[str, Any]) -> dict[str, Any] | None:
    """The config.json of the run that these settings resume."""
    if not (values.get("resume") and values.get("logdir")):
        return None
    from parlkit import storage  # it imports NumPy, which --help does without
    from parlkit.training.saving.folder import RunFolder

    path = RunFolder(Path(values["logdir"])).config
    return storage.read_json(path) if path.exists() else None


def _warn_of_a_slip(cls: type[Recipe], name: str, is_method: bool) -> None:
    """A misspelt method or default would be ignored."""
    if is_method:
        hooks = [known for known in dir(cls.__mro__[1]) if known.startswith("make_")]
        for close in difflib.get_close_matches(name, hooks, n=1, cutoff=0.9):
            warn(f"Nothing calls {cls.__name__}.{name}. Did you mean {close}?")
    elif name not in cls.__annotations__ and not any(name in fields_of(base) for base in cls.__bases__):
        warn(f"{cls.__name__}.{name} is not a setting. To add one, give it a type, as in {name}: float = 1.0.")
