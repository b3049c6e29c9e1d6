"""`parlkit.train`."""

from collections.abc import Callable, Sequence

from parlkit import distributed
from parlkit.envs.makers import EnvFactory
from parlkit.models import Model
from parlkit.recipes import Recipe, resolve
from parlkit.recipes.registry import find_recipe
from parlkit.training import Hook, Run
from parlkit.training.experience import OpenExperience


def train(
    algorithm: str | type[Recipe],
    env: str | EnvFactory | None = None,
    *,
    model: Callable[..., Model] | str | None = None,
    hooks: Sequence[Hook | str] = (),
    experience: OpenExperience = distributed.experience,
    **settings: object,
) -> Run:
    """`parlkit train`, from Python. It returns the finished run, with its `agent`, `path` and `result`.

    Args:
        algorithm: a name such as `dqn`; or your own recipe, as the class, `file.py:Class` or `module:Class`.
        env: a Gymnasium id, or a function that builds a new env or vector env, or its name as `module:function`.
        model: your own Model, as the class or its name.
        hooks: your own `Hook` objects, or their classes' names.
        experience: where the steps come from: by default the run's own envs, or Ray's actors if it has `actors`.
        **settings: the command's flags, such as `steps=20_000` or `config="tuned.toml"`. A learning rate may be a
            schedule: a function from the count of updates to a number. One that names code, such as h-DQN's
            `meta_model` and `subgoals`, may be the object itself.
    """
    given = settings | {name: value for name, value in {"env": env, "model": model}.items() if value is not None}
    if names := [hook for hook in hooks if isinstance(hook, str)]:
        given["hooks"] = names
    recipe = resolve(find_recipe(algorithm), given)
    return recipe.run_loop([hook for hook in hooks if not isinstance(hook, str)], experience)
