"""A case on RLtools, which compiles C++ for each set of settings, and steps the same Gymnasium env."""

import os
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import rltools

from peers import cases, envs
from peers.pacing import Pacer

ENDLESS = 10**8


def rescaled(name: str) -> gymnasium.Env:
    """Its actions are in [-1, 1]."""
    return gymnasium.wrappers.RescaleAction(envs.make(name), -1.0, 1.0)


def compiled(algorithm: str, env: str, **settings: Any) -> tuple[Callable[[int], Any], float]:
    """What makes a run from a seed, and the seconds that compiling took. It is never taken from a cache."""
    started = time.perf_counter()
    options = {"enable_evaluation": False, "force_recompile": True, "interface_name": f"run{os.getpid()}"}
    module = getattr(rltools, algorithm.upper())(partial(rescaled, env), **options, **settings)
    return module.State, time.perf_counter() - started


def settings_of(case: cases.Case) -> dict[str, Any]:
    shared = {"ACTOR_HIDDEN_DIM": case.hidden[0], "CRITIC_HIDDEN_DIM": case.hidden[0], "STEP_LIMIT": ENDLESS}
    if case.algorithm == "sac":
        batches = {"ACTOR_BATCH_SIZE": case.batch, "CRITIC_BATCH_SIZE": case.batch}
        return shared | batches | {"N_WARMUP_STEPS": cases.WARMUP, "REPLAY_BUFFER_CAP": cases.MEMORY}
    rollout = {"N_ENVIRONMENTS": cases.PPO_ENVS, "ON_POLICY_RUNNER_STEPS_PER_ENV": case.every // cases.PPO_ENVS}
    return shared | rollout | {"BATCH_SIZE": case.batch, "N_EPOCHS": case.updates, "EPISODE_STEP_LIMIT": 200}


if __name__ == "__main__":
    pacer = Pacer()
    start, seconds = compiled(pacer.case.algorithm, pacer.case.env, **settings_of(pacer.case))
    print(f"Compiled in {seconds:.1f} s", file=sys.stderr, flush=True)
    pacer.repeat(start(0).step, counts_as=pacer.case.every)
