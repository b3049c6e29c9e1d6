"""Trains Stable-Baselines3 with its defaults on one problem of tasks/suite.py, and writes the mean return to a file."""

import sys
from pathlib import Path

import stable_baselines3
import torch
from tasks.suite import PROBLEMS, mean_return

if __name__ == "__main__":
    problem, result = PROBLEMS[int(sys.argv[1])], Path(sys.argv[2])
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    faster = {"policy_kwargs": {"optimizer_kwargs": {"fused": True}}}  # the same Adam, in one kernel
    model = getattr(stable_baselines3, problem.algorithm.upper())("MlpPolicy", problem.make_env(), seed=0, **faster)
    model.learn(problem.steps)
    result.write_text(str(mean_return(problem.make_env(), lambda obs: model.predict(obs, deterministic=True)[0])))
