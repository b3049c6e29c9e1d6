"""Runs a benchmark in one of the folders, so that it can import the others.

python benchmarks learning.presets dqn
python benchmarks speed.compare
"""

import os
import runpy
import sys

if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
    sys.exit(__doc__)
# So that the runs that it starts can import the envs in tasks/.
os.environ["PYTHONPATH"] = os.pathsep.join([os.path.abspath(sys.path[0]), os.environ.get("PYTHONPATH", "")])
runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
