"""`parlkit.train`."""

from collections.abc import Sequence
from typing import Any

from parlkit import distributed
from parlkit.envs import Subgoals
from parlkit.envs.source import EnvFactory
from parlkit.recipes import Recipe, resolve
from parlkit.recipes.registry import find_recipe
from parlkit.training import Hook, Run
from parlkit.training.base_settings import current_folder, note_made_in
from parlkit.training.experience import OpenExperience


def train(
    algorithm: str | type[Recipe],
    env: str | EnvFactory | None = None,
    *,
    model: Any = None,
    meta_model: Any = None,
    subgoals: Subgoals | str | None = None,
    hooks: Sequence[Hook] = (),
    experience: OpenExperience = distributed.experience,
    **settings: Any,
) -> Run:
    """`parlkit train`, from Python. It returns the finished run, with its `agent`, `path` and `result`.

    Args:
        algorithm: a name such as `dqn`; or your own recipe, as the class, `file.py:Class` or `module:Class`.
        env: a Gymnasium id, or a function that builds a new env or vector env.
        model: your own Model, as the class or its name.
        meta_model: the same for h-DQN's meta-controller.
        subgoals: h-DQN's `Subgoals`, or their name.
        hooks: your own `Hook` objects.
        experience: where the steps come from: by default the run's own envs, or Ray's actors if it has `actors`.
        **settings: the command's flags, such as `steps=20_000` or `config="tuned.toml"`. A learning rate may be a
            schedule: a function from the count of updates to a number.
    """
    code = {"env": env, "model": model, "meta_model": meta_model, "subgoals": subgoals}
    given = settings | {name: value for name, value in code.items() if value is not None}
    here = current_folder()  # choosing a preset builds the env, which may change it
    recipe = resolve(find_recipe(algorithm), given)
    note_made_in(recipe, here)
    return recipe.train(hooks, experience)
