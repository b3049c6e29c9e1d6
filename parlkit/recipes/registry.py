"""Finds a recipe by its name, its file or its module."""

from importlib import metadata

from parlkit import user_code
from parlkit.errors import UsageError, require
from parlkit.recipes.a2c import A2CSettings
from parlkit.recipes.base.recipe import Recipe
from parlkit.recipes.bc import BCSettings
from parlkit.recipes.cql import CQLSettings
from parlkit.recipes.ddpg import DDPGSettings
from parlkit.recipes.dqn import DQNSettings
from parlkit.recipes.hdqn import HDQNSettings
from parlkit.recipes.iql import IQLSettings
from parlkit.recipes.maddpg import MADDPGSettings
from parlkit.recipes.mappo import MAPPOSettings
from parlkit.recipes.ppo import PPOSettings
from parlkit.recipes.qmix import QMIXSettings
from parlkit.recipes.qrdqn import QRDQNSettings
from parlkit.recipes.sac import SACSettings
from parlkit.recipes.td3 import TD3Settings
from parlkit.recipes.td3bc import TD3BCSettings
from parlkit.settings.base import note_built_in

_OFF_POLICY = DQNSettings, QRDQNSettings, DDPGSettings, TD3Settings, SACSettings, HDQNSettings
_OFFLINE = CQLSettings, IQLSettings, TD3BCSettings, BCSettings
_TEAMS = MAPPOSettings, MADDPGSettings, QMIXSettings
BUILT_IN: dict[str, type[Recipe]] = {
    cls.algorithm: cls for cls in (*_OFF_POLICY, PPOSettings, A2CSettings, *_OFFLINE, *_TEAMS)
}
for _recipe in BUILT_IN.values():
    note_built_in(_recipe)


def installed() -> dict[str, metadata.EntryPoint]:
    """The recipes that other packages offer. Listing them imports none."""
    return {entry.name: entry for entry in metadata.entry_points(group="parlkit.recipes") if entry.name not in BUILT_IN}


def find_recipe(algorithm: str | type[Recipe], flag: str = "the algorithm") -> type[Recipe]:
    found: object = BUILT_IN.get(algorithm, algorithm) if isinstance(algorithm, str) else algorithm
    if isinstance(found, str) and ":" in found:
        found = user_code.find(found, flag)
    elif isinstance(found, str):
        others = installed()
        require(
            found in others,
            f"There is no algorithm {found!r}. Choose from {', '.join([*BUILT_IN, *others])}, or name your own recipe "
            "as file.py:Class or module:Class.",
        )
        found = others[found].load()
    if isinstance(found, type) and issubclass(found, Recipe):
        return found
    raise UsageError(
        f"{getattr(algorithm, '__name__', algorithm)} is not a recipe. Give a subclass of one of parlkit.recipes, such "
        "as DQNSettings, whose make_algorithm builds your Algorithm."
    )
