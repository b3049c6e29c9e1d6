"""A case on parlkit, through `parlkit.train` with its logs, checkpoints and bar, as users run it."""

import os
from pathlib import Path
from typing import Any

import numpy as np

import parlkit
from peers import cases, envs
from peers.pacing import Pacer

ENDLESS = 10**9


class Paced(parlkit.Hook):
    def __init__(self, pacer: Pacer) -> None:
        self._pacer = pacer

    def on_step(self, run: Any, step: Any) -> None:
        self._pacer.tick(run.steps)


class PacedOffline(Paced):
    def on_update(self, run: Any, stats: Any) -> None:
        self._pacer.tick(run.steps)


class Predicting(Paced):
    def on_step(self, run: Any, step: Any) -> None:
        obs = step.obs[0]
        self._pacer.repeat(lambda: run.agent.predict(obs))


def settings_of(case: cases.Case) -> dict[str, Any]:
    """Whatever the peers don't do is off."""
    shared = {"hidden": case.hidden, "batch_size": case.batch, "lr": cases.LR, "lr_schedule": "constant"}
    shared |= {"n_step": 1, "normalize": "bounds" if case.env == cases.PONG else "none", "eval_every": 0}
    if hasattr(parlkit.engine, "has_bfloat16"):  # releases.py runs this on earlier commits too
        shared["precision"] = os.environ.get("PRECISION", "float32")
    if case.algorithm == "ppo":
        del shared["n_step"]
        shared |= {"steps": ENDLESS, "num_envs": cases.PPO_ENVS, "update_every": case.every, "epochs": case.updates}
        shared["recompute_advantages"] = False
        if case.lstm:
            length = case.every // cases.PPO_ENVS
            shared |= {"recurrent": "lstm", "recurrent_size": case.lstm, "sequence_length": length}
        return shared | {"gae_lambda": 0.95, "entropy_coef": 0.0, "normalize_values": False, "warmup": 0}
    if case.offline:
        np.savez(Path("logged.npz"), **envs.logged(case.env))
        shared |= {"data": ["logged.npz"], "updates": ENDLESS, "sync_every": cases.SYNC_EVERY}
        return shared | ({"tau": 0.005, "sampled_actions": cases.SAMPLED_ACTIONS} if "Pendulum" in case.env else {})
    shared |= {"steps": ENDLESS, "warmup": cases.WARMUP, "mem_size": cases.MEMORY}
    shared |= {"update_every": case.every, "updates_per_round": case.updates}
    shared["normalize_values"] = False
    if case.algorithm in ("ddpg", "sac"):
        return shared | {"bins": 0}
    shared |= {"double_q": False, "dueling": False, "sync_every": cases.SYNC_EVERY, "hold_exponent": None}
    shared |= {"epsilon_start": cases.EPSILON, "epsilon_schedule": "constant"}
    if case.dropout:
        del shared["hidden"], shared["dueling"]
        shared["model"] = "peers.own_model:WithDropout"
    return shared | ({"quantiles": cases.QUANTILES} if case.algorithm == "qrdqn" else {"huber": True})


def main() -> None:
    pacer = Pacer()
    case = pacer.case
    if isinstance(case, cases.DefaultLoop):
        parlkit.train(case.algorithm, case.env, hooks=[Paced(pacer)], steps=ENDLESS, eval_every=0, **case.settings)
        return
    predicting = case.algorithm == "predict"
    hook = (Predicting if predicting else PacedOffline if case.offline else Paced)(pacer)
    algorithm = "dqn" if predicting else case.algorithm
    parlkit.train(algorithm, case.env, preset="default", threads=pacer.cores, hooks=[hook], **settings_of(case))


if __name__ == "__main__":
    main()
