"""Lets older tools build the package. The metadata is in pyproject.toml."""

from setuptools import setup

setup()
