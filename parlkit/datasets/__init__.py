"""Reads and writes data sets of logged transitions. NumPy only."""

from parlkit.datasets.dataset import Dataset
from parlkit.datasets.loader import load

__all__ = ["Dataset", "load"]
