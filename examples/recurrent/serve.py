"""Serves an exported recurrent policy on ONNX Runtime alone. The caller keeps each episode's state.

parlkit train ppo --env CartPole-v1 --recurrent gru --logdir runs/memory
parlkit export runs/memory --out policy.onnx
python examples/recurrent/serve.py policy.onnx CartPole-v1
"""

import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import gymnasium
import numpy as np
import onnxruntime


def main(path: str, env_id: str) -> None:
    session, env = onnxruntime.InferenceSession(path), gymnasium.make(env_id)
    size = next(each.shape[1] for each in session.get_inputs() if each.name == "state")
    for episode in range(3):
        obs, total, ended = env.reset(seed=episode)[0], 0.0, False
        state = np.zeros((1, size), np.float32)  # a row for each episode in the batch. Zeros start one
        while not ended:
            action, state = session.run(["action", "next_state"], {"obs": np.asarray(obs)[None], "state": state})
            obs, reward, terminated, truncated, _ = env.step(action[0])
            total, ended = total + float(reward), terminated or truncated
        print(f"Episode {episode + 1}: return {total:g}")


if __name__ == "__main__":
    main(*sys.argv[1:])
