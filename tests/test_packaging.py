"""Checks the declared Pythons and dependencies with no network. benchmarks/installs.py installs them."""

import re
import runpy
import sys
from importlib import metadata
from unittest import mock

import pytest
import tomli
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from support.runs import ROOT

PROJECT = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]
PYTHONS = list(SpecifierSet(PROJECT["requires-python"]).filter(f"3.{minor}" for minor in range(30)))


@pytest.fixture(scope="module")
def requirements():
    setuptools = mock.Mock()
    with mock.patch.dict(sys.modules, setuptools=setuptools):
        runpy.run_path(str(ROOT / "setup.py"))
    lines = [line for extra in PROJECT["optional-dependencies"].values() for line in extra]
    lines += setuptools.setup.call_args.kwargs["install_requires"]
    return [Requirement(line) for line in lines if not line.startswith("parlkit[")]


def offered(requirements, python):
    return [each for each in requirements if not each.marker or each.marker.evaluate({"python_version": python})]


def test_the_pythons_that_pip_admits_are_those_that_the_manual_names():
    assert re.findall(r"Python :: (3\.\d+)", " ".join(PROJECT["classifiers"])) == PYTHONS
    for page in "README.md", "docs/install.md":
        assert f"Python {PYTHONS[0]} to {PYTHONS[-1]}" in (ROOT / page).read_text(), page


@pytest.mark.parametrize("python", PYTHONS)
def test_every_python_is_offered_every_package(requirements, python):
    assert {each.name for each in offered(requirements, python)} == {each.name for each in requirements}


def test_every_dependency_has_both_bounds(requirements):
    for each in requirements:
        if each.name != "setuptools":  # only Paddle uses it
            assert {bound.operator for bound in each.specifier} >= {">=", "<"}, each


def test_a_lower_bound_exists_for_the_oldest_python_that_is_offered_it(requirements):
    """It sees only the packages that are installed at their lower bound, as one is when that bound is written."""
    for each in requirements:
        oldest = next(python for python in PYTHONS if offered([each], python))
        least = next(bound.version for bound in each.specifier if bound.operator == ">=")
        for found in metadata.distributions(name=each.name):
            if found.version in SpecifierSet(f"=={least}"):
                assert oldest in SpecifierSet(found.metadata.get("Requires-Python", "")), f"{each} on {oldest}"


def test_every_package_that_parlkit_imports_is_declared(requirements):
    imported = set()
    for path in (ROOT / "parlkit").rglob("*.py"):
        imported.update(
            re.findall(r"^ *(?:import (\w+)[\w. ]*(?:#.*)?$|from (\w+)[\w.]* import )", path.read_text(), re.M)
        )
    names = {plain or source for plain, source in imported} - {*sys.stdlib_module_names, "parlkit"}
    declared = {canonicalize_name(each.name) for each in requirements}
    known_as = {"paddle": "paddlepaddle", "ruamel": "ruamel-yaml", "PIL": "pillow"}
    assert {canonicalize_name(known_as.get(name, name)) for name in names} <= declared
