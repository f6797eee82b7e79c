"""What holds for the source as a whole, beyond the layers that import-linter checks."""

import ast
import re
import sys
import tomllib
from collections import Counter
from functools import cache
from importlib.metadata import packages_distributions
from pathlib import Path

PROJECT = Path(__file__).parent.parent


@cache
def modules():
    files = [*PROJECT.glob("bot/**/*.py"), *PROJECT.glob("subagents/**/*.py")]
    return [ast.parse(file.read_text()) for file in files]


def distribution_name(requirement):
    name = re.match(r"[\w.-]+", requirement)[0]
    return name.lower().replace("_", "-")


def declared_distributions():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    requirements = list(project["dependencies"])
    for extra in project["optional-dependencies"].values():
        requirements += extra
    return {distribution_name(requirement) for requirement in requirements}


def imported_packages():
    """Return the top-level packages that the source imports from outside Python and Gofer."""
    names = set()
    for module in modules():
        for node in ast.walk(module):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                names.add(node.module)
    packages = {name.partition(".")[0] for name in names}
    return packages - {*sys.stdlib_module_names, "bot", "subagents"}


def type_names(module):
    """Yield the names of the classes and type aliases at the top of a module."""
    for node in module.body:
        if isinstance(node, ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign) and "TypeVar" not in ast.unparse(node.value):
            name = ast.unparse(node.targets[0])
            if re.fullmatch(r"_?[A-Z][a-z]\w*", name):
                yield name


def test_every_imported_package_is_a_declared_dependency():
    declared = declared_distributions()
    imported = imported_packages()
    providers = packages_distributions()

    undeclared = [
        package
        for package in imported
        if declared.isdisjoint(map(distribution_name, providers[package]))
    ]

    assert "discord" in imported
    # The plugin for pytest is loaded only by a project's own pytest.
    assert set(undeclared) == {"pytest", "_pytest"}


def test_no_two_types_have_one_name():
    uses = Counter(name for module in modules() for name in type_names(module))

    assert uses["Context"] == 1
    assert [name for name, number in uses.items() if number > 1] == []
