"""The modules `parl` and `gym`: which name is what, and the error for the names that we lack."""

import importlib
import sys
from collections.abc import Mapping
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import NoReturn

import gymnasium

from parlkit.algorithms import DDPG, DQN, Algorithm
from parlkit.compat import GYM_VERSIONS, algorithms, drift, multiagent, on_policy, policy_distribution, remote
from parlkit.compat.agent import Agent
from parlkit.compat.env import old_gym, registry, rollouts, wrappers
from parlkit.compat.env.atari import wrap_deepmind
from parlkit.compat.utils import arrays, logger, machine_info, schedulers, stats, summary
from parlkit.compat.utils.csv_logger import CSVLogger
from parlkit.compat.utils.memory import ReplayMemory
from parlkit.errors import require
from parlkit.models import Model

Table = dict[str, Mapping[str, object]]  # each module's names, parents first
_OF_PARL_1 = ("paddle.fluid", "parl.layers", "parl.core.fluid", "parl.algorithms.fluid", "parl.framework")


def _names(module: ModuleType, names: str = "") -> dict[str, object]:
    return {name: getattr(module, name) for name in names.split() or module.__all__}


def _parl() -> Table:
    learners = {"DQN": DQN, "DDPG": DDPG, **_names(algorithms, "DDQN TD3 SAC OAC CQL PolicyGradient")}
    learners |= _names(on_policy, "PPO A2C IMPALA") | _names(multiagent, "MADDPG QMIX")
    files = {name.lower().replace("policy", "policy_"): {name: kind} for name, kind in learners.items()}
    bases = {"Model": Model, "Algorithm": Algorithm, "Agent": Agent}
    return {
        "parl": {"__version__": "2.2.1", **bases, **_names(remote, "connect remote_class")},
        "parl.core": {},
        "parl.core.paddle": bases,
        **{f"parl.core.paddle.{name.lower()}": {name: kind} for name, kind in bases.items()},
        "parl.core.paddle.policy_distribution": _names(policy_distribution),
        "parl.algorithms": learners,
        "parl.algorithms.paddle": learners,
        **{f"parl.algorithms.paddle.{file}": names for file, names in files.items()},
        "parl.algorithms.paddle.impala.impala": files["impala"],
        **_package(
            "parl.utils",
            utils=_names(algorithms, "check_model_method"),
            scheduler=_names(schedulers, "LinearDecayScheduler PiecewiseScheduler"),
            replay_memory={"ReplayMemory": ReplayMemory},
            csv_logger={"CSVLogger": CSVLogger},
            window_stat=_names(stats, "WindowStat"),
            time_stat=_names(stats, "TimeStat"),
            machine_info=_names(machine_info),
            rl_utils=_names(arrays, "calc_gae calc_discount_sum_rewards"),
            np_utils=_names(arrays, "np_softmax np_cross_entropy"),
        ),
        "parl.utils.logger": _names(logger),
        **{f"parl.utils.{name}": _names(summary) for name in ("summary", "visualdl", "tensorboard")},
        **_package(
            "parl.env",
            compat_wrappers=_names(wrappers, "CompatWrapper is_gym_version_ge"),
            continuous_wrappers=_names(wrappers, "ActionMappingWrapper"),
            multiagent_env=_names(multiagent, "MAenv"),
            vector_env=_names(rollouts, "VectorEnv"),
            atari_wrappers={"wrap_deepmind": wrap_deepmind, **_names(rollouts, "MonitorEnv get_wrapper_by_cls")},
            mujoco_wrappers=_names(
                rollouts, "wrap_rms get_ob_rms RunningMeanStd VecNormalizeEnv MonitorEnv get_wrapper_by_cls"
            ),
        ),
    }


def _package(name: str, **modules: dict[str, object]) -> Table:
    """A package that has the names of all its modules."""
    own = {key: value for names in modules.values() for key, value in names.items()}
    return {name: own, **{f"{name}.{module}": names for module, names in modules.items()}}


def _gym(version: str) -> Table:
    old = version == "0.21"
    core = _names(old_gym if old else gymnasium, "Env Wrapper ObservationWrapper ActionWrapper RewardWrapper")
    core |= _names(old_gym, "GoalEnv") if old else {}
    making: dict[str, object] = {"make": registry.make if old else registry.make_new, "spec": registry.spec}
    making["register"] = registry.register if old else gymnasium.register
    seeding = old_gym if old else importlib.import_module("gymnasium.utils.seeding")
    return {
        "gym": {"__version__": f"{version}.0", "Space": gymnasium.Space, **core, **making},
        "gym.core": core,
        "gym.envs": making,
        "gym.envs.registration": making,
        "gym.error": {name: kind for name, kind in vars(gymnasium.error).items() if isinstance(kind, type)},
        "gym.logger": _names(logger, "DEBUG INFO ERROR debug info warn error") | {"set_level": _quieten},
        "gym.spaces": _names(gymnasium.spaces) | _names(old_gym, "Box Discrete"),
        "gym.utils": {"EzPickle": gymnasium.utils.EzPickle},
        "gym.utils.seeding": _names(seeding, "np_random"),
        "gym.wrappers": _names(old_gym if old else gymnasium.wrappers, "TimeLimit"),
    }


def _quieten(level: int) -> None:
    gymnasium.logger.min_level = level


def _lacking(name: str) -> str:
    if name in _OF_PARL_1:
        return (
            f"This program uses {name}, so it is for PARL 1 and paddle.fluid, which today's Paddle can't run. "
            "Use its version for PARL 2, or port it to paddle.nn."
        )
    return f"parlkit.compat has no {name}. The manual's page docs/parl.md lists what it has, and what to use instead."


def _missing_attribute(module: str, name: str) -> NoReturn:
    raise AttributeError(name if name.startswith("__") else _lacking(f"{module}.{name}"))


class _Refuser:
    """Python asks it only for modules that are not in sys.modules, as all of ours are."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name.startswith(("parl.", "gym.")) or name == "paddle.fluid":
            raise ImportError(_lacking(name), name=name)


def install(gym: str) -> None:
    require(gym in GYM_VERSIONS, f"The layer stands in for gym {' or '.join(GYM_VERSIONS)}, not {gym!r}.")
    for name in [name for name in sys.modules if name.partition(".")[0] in ("parl", "gym")]:
        del sys.modules[name]
    for name, contents in (_parl() | _gym(gym)).items():
        _add_module(name, contents)
    if _Refuser not in sys.meta_path:
        sys.meta_path.insert(0, _Refuser)
        drift.undo()


def _add_module(name: str, contents: Mapping[str, object]) -> None:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(contents, __path__=[], __getattr__=partial(_missing_attribute, name))
    module.__spec__ = ModuleSpec(name, None, is_package=True)
    parent, _, own = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], own, module)
