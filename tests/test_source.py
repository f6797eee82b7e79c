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


def canonical(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def test_every_imported_package_is_a_declared_dependency():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    extras = [one for extra in project["optional-dependencies"].values() for one in extra]
    declared = set(map(canonical, project["dependencies"] + extras))
    imported = {
        (getattr(node, "module", None) or alias.name).partition(".")[0]
        for module in modules()
        for node in ast.walk(module)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    } - {*sys.stdlib_module_names, "bot", "subagents"}
    providers = packages_distributions()

    assert "discord" in imported
    assert [name for name in imported if declared.isdisjoint(map(canonical, providers[name]))] == []


def test_no_two_types_have_one_name():
    names = Counter()
    for node in (node for module in modules() for node in module.body):
        if isinstance(node, ast.ClassDef):
            names[node.name] += 1
        elif isinstance(node, ast.Assign) and "TypeVar" not in ast.unparse(node.value):
            names.update(re.findall(r"^_?[A-Z][a-z]\w*$", ast.unparse(node.targets[0])))

    assert names["Context"] == 1
    assert [name for name, uses in names.items() if uses > 1] == []
