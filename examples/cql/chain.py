"""The whole offline chain: train QR-DQN, collect its play at epsilon 0.2, train CQL on that alone, and evaluate.

python examples/cql/chain.py [FOLDER]
"""

import shlex
import sys
import time
from pathlib import Path

from parlkit import cli

folder = Path(sys.argv[1] if sys.argv[1:] else f"runs/chain-{time.strftime('%Y%m%d-%H%M%S')}")
expert, data, learner = (str(folder / name) for name in ("qrdqn", "play.hdf5", "cql"))

for words in (
    ["train", "qrdqn", "--env", "MountainCar-v0", "--logdir", expert],
    ["collect", expert, "--out", data, "--transitions", "30000", "--epsilon", "0.2"],
    ["inspect", data],
    ["train", "cql", "--data", data, "--logdir", learner],  # it sees no env, and estimates its own return
    ["eval", learner, "--env", "MountainCar-v0", "--episodes", "100"],
):
    print(f"\n$ parlkit {shlex.join(words)}", flush=True)
    cli.main(words)
