"""The dependencies, because one of them is chosen at install time. The other metadata is in pyproject.toml.

paddlepaddle and paddlepaddle-gpu both install `paddle/`, so parlkit must ask for just one. That is the one that
PARLKIT_PADDLE names (cpu or gpu), or else the GPU build if it is already installed, or else the CPU build.
"""

import os
import sysconfig
from pathlib import Path

from setuptools import setup

DEPENDENCIES = [
    "ale-py>=0.12.1,<0.13",
    "charset-normalizer>=3.3,<4",
    "cloudpickle>=3,<4",
    "filelock>=3.12,<5",
    "gymnasium>=1.2.2,<2",
    "h5py>=3.10,<4",
    "lazy-loader>=0.4,<0.7",
    "numpy>=1.26,<3",
    "onnx>=1.17,<2",
    "onnxruntime>=1.20,<2",
    "pandas>=2.1,<4",
    "psutil>=5.9,<8",
    "ruamel.yaml>=0.18,<0.20",  # YAML 1.2, in which 1e-3 is a number and "no" is a word
    "safetensors>=0.8,<0.9",  # 0.7 copies every array as it saves, which doubles a replay memory's RAM
    "setuptools>=70",  # Paddle imports it without declaring it
    "tomli>=2,<3",  # tomllib, which Python 3.10 lacks
    "tqdm>=4.66,<5",
    "typing-extensions>=4.5,<5",  # Self, Unpack and dataclass_transform, which Python 3.10 lacks
    "visualdl>=2.5.3,<3",
]
PADDLES = {"cpu": "paddlepaddle", "gpu": "paddlepaddle-gpu"}

has_gpu_build = any(Path(sysconfig.get_path("platlib")).glob("paddlepaddle_gpu-*.dist-info"))
kind = os.environ.get("PARLKIT_PADDLE") or ("gpu" if has_gpu_build else "cpu")
if kind not in PADDLES:
    raise SystemExit(f"PARLKIT_PADDLE is {kind!r}. Set it to cpu or gpu.")

setup(install_requires=[*DEPENDENCIES, f"{PADDLES[kind]}>=2.6.2,<3.4"])
