"""What a Python project's files say about installing and testing it."""

import configparser
import re
import shlex
import tomllib
from collections.abc import Callable, Collection
from typing import Any

_TEST_REQUIREMENTS = (
    "requirements-test.txt",
    "requirements-tests.txt",
    "requirements_test.txt",
    "test-requirements.txt",
    "test_requirements.txt",
    "requirements/test.txt",
    "requirements/tests.txt",
    "requirements/testing.txt",
    "tests/requirements.txt",
)
_DEVELOPMENT_REQUIREMENTS = (
    "requirements-dev.txt",
    "requirements_dev.txt",
    "dev-requirements.txt",
    "dev_requirements.txt",
    "requirements/dev.txt",
)
# These are all the files that are read.
PYTHON_FILES = (
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "tox.ini",
    "manage.py",
    "Pipfile",
    ".gitmodules",
    "ruff.toml",
    ".ruff.toml",
    ".pre-commit-config.yaml",
    "requirements.txt",
    *_TEST_REQUIREMENTS,
    *_DEVELOPMENT_REQUIREMENTS,
)
_TEST_NAMES = ("test", "tests", "testing")
# Only text of these three forms goes from a project's files into a command.
_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,60}", re.ASCII)
_REQUIREMENT = re.compile(rf"{_NAME.pattern}(?:\[[\w,-]+\])?(?:,?[<>=!~]=?[\w.*]+)*", re.ASCII)
_SUBMODULE_PATH = re.compile(r"(?am)^\s*path\s*=\s*(\w[\w./-]{0,100})\s*$")
_MOST_SUBMODULES = 10
_MOST_TOX_REQUIREMENTS = 20


class PythonProject:
    """The manifests of a Python project, and the commands that follow from them."""

    def __init__(self, top_names: Collection[str], read: Callable[[str], str]) -> None:
        self._top_names = top_names
        self._read = read
        try:
            self._pyproject = tomllib.loads(read("pyproject.toml"))
        except (tomllib.TOMLDecodeError, RecursionError):
            self._pyproject = {}

    @property
    def is_package(self) -> bool:
        return bool(self._table("project") or self._table("build-system") or self._read("setup.py"))

    @property
    def uses_poetry(self) -> bool:
        return bool(self._table("tool", "poetry"))

    @property
    def uses_uv(self) -> bool:
        """Tell whether the project has dependencies that only uv can find."""
        return bool(self._table("tool", "uv").keys() & {"sources", "workspace", "dev-dependencies"})

    @property
    def requirement_files(self) -> list[str]:
        """Return the files that list what the tests need."""
        for_tests = list(filter(self._read, _TEST_REQUIREMENTS))
        for_development = list(filter(self._read, _DEVELOPMENT_REQUIREMENTS))
        main = ["requirements.txt"] if self._read("requirements.txt") else []
        return main + (for_tests or for_development)[:1]

    def uv_setup(self, *, is_locked: bool) -> str:
        uv = self._table("tool", "uv")
        extras = self._table("project", "optional-dependencies")
        groups = self._table("dependency-groups")
        words = ["uv", "sync", "--frozen"] if is_locked else ["uv", "sync"]
        if "workspace" in uv:
            words.append("--all-packages")
        # Tests usually cover the optional features too.
        if "conflicts" in uv:
            words += _options("--extra", _for_tests(extras))
        elif extras:
            words.append("--all-extras")
        is_dev_default = "default-groups" not in uv
        wanted = [name for name in _for_tests(groups) if name != "dev" or not is_dev_default]
        words += _options("--group", wanted)
        command = shlex.join(words)
        if self._lacks_pytest(extras, groups, uv.get("dev-dependencies")):
            return f"{command} && uv pip install pytest"
        return command

    def poetry_setup(self) -> str:
        poetry = self._table("tool", "poetry")
        groups = self._table("dependency-groups") | self._table("tool", "poetry", "group")
        extras = self._table("project", "optional-dependencies") or poetry.get("extras")
        words = ["poetry", "install"]
        if extras:
            words.append("--all-extras")
        for name in _for_tests(groups):
            if self._table("tool", "poetry", "group", name).get("optional"):
                words += ["--with", name]
        command = shlex.join(words)
        if self._lacks_pytest(extras, groups, poetry):
            return f"{command} && poetry run pip install pytest"
        return command

    def pip_setup(self) -> str:
        extras = _for_tests(self._extras()) if self.is_package else []
        groups = _for_tests(self._table("dependency-groups"))
        files = self.requirement_files
        words = [".venv/bin/pip", "install"]
        if self.is_package:
            words += ["-e", f".[{','.join(extras)}]" if extras else "."]
        words += _options("--group", groups)
        words += _options("-r", files)
        if not (extras or groups):
            words += self._tox_requirements()
        if not self._uses_djangos_runner() and "pytest" not in words:
            words.append("pytest")
        steps = ["python3 -m venv .venv"]
        if groups:
            # pip knows dependency groups since version 25.1.
            steps.append(".venv/bin/pip install --upgrade pip")
        return " && ".join([*steps, shlex.join(words)])

    @property
    def test(self) -> str:
        """Return the command that runs the tests, once the environment's programs are on PATH."""
        if self._uses_djangos_runner():
            return "python manage.py test"
        # As a module, pytest also finds code in the top folder that is not installed.
        words = ["python", "-m", "pytest"]
        # pytest finds a file with one of these names only if it is told to.
        if not any(name in _TEST_NAMES or name.startswith("test_") for name in self._top_names):
            words += [name for name in ("tests.py", "test.py") if name in self._top_names]
        # A submodule's own tests need what its own project installs.
        submodules = _SUBMODULE_PATH.findall(self._read(".gitmodules"))
        words += [f"--ignore={path}" for path in submodules[:_MOST_SUBMODULES]]
        return shlex.join(words)

    def lint(self, installed: str) -> str | None:
        """Return the linter's command, if the project has set one up and `installed` names it."""
        has_settings = self._table("tool", "ruff") or self._ruff_settings()
        return "ruff check" if has_settings and _names(installed, "ruff") else None

    def format(self, installed: str) -> str | None:
        """Return the formatter's command, if the project plainly uses one that is `installed`."""
        hooks = self._read(".pre-commit-config.yaml")
        is_set_up = self._table("tool", "ruff", "format") or "[format]" in self._ruff_settings()
        if (is_set_up or "ruff-format" in hooks) and _names(installed, "ruff"):
            return "ruff format"
        if (self._table("tool", "black") or "id: black" in hooks) and _names(installed, "black"):
            return "black ."
        return None

    def installed_by_default(self) -> str:
        """Return text that names what uv, Poetry or PDM install with the suggested `setup`."""
        groups = self._table("dependency-groups")
        poetry_groups = self._table("tool", "poetry", "group")
        parts = [groups.get(name) for name in ("dev", *_for_tests(groups))]
        parts += [
            group
            for name, group in poetry_groups.items()
            if not self._table("tool", "poetry", "group", name).get("optional")
        ]
        parts += [self._table("tool", name).get("dev-dependencies") for name in ("uv", "poetry")]
        if "conflicts" not in self._table("tool", "uv"):
            parts.append(self._table("project", "optional-dependencies"))
        return str(parts)

    def installed_by_pip(self) -> str:
        """Return text that names what the suggested `setup` with pip installs."""
        parts = [self._read(file) for file in self.requirement_files]
        for table in (self._extras(), self._table("dependency-groups")):
            parts += [str(table[name]) for name in _for_tests(table)]
        return "\n".join(parts)

    def _extras(self) -> dict[str, Any]:
        """Return the extras by name, from whichever manifest declares them."""
        extras = dict(self._ini_section("setup.cfg", "options.extras_require"))
        declared = self._read("setup.py").partition("extras_require")[2]
        for name in (*_TEST_NAMES, "dev"):
            if re.search(rf"""["']{name}["']\s*[:\]]|\b{name}\s*=""", declared):
                extras[name] = ""
        return extras | self._table("project", "optional-dependencies")

    def _tox_requirements(self) -> list[str]:
        """Return the plain names and versions among what tox installs for every environment."""
        lines = self._ini_section("tox.ini", "testenv").get("deps", "").replace(" ", "").split()
        return list(filter(_REQUIREMENT.fullmatch, lines))[:_MOST_TOX_REQUIREMENTS]

    def _lacks_pytest(self, *declarations: Any) -> bool:
        declared = str((declarations, self._table("project").get("dependencies")))
        return "pytest" not in declared and not self._uses_djangos_runner()

    def _uses_djangos_runner(self) -> bool:
        if "django" not in self._read("manage.py"):
            return False
        return not any("pytest-django" in self._read(file) for file in PYTHON_FILES)

    def _ruff_settings(self) -> str:
        return self._read("ruff.toml") or self._read(".ruff.toml")

    def _ini_section(self, file: str, section: str) -> dict[str, str]:
        parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#",))
        try:
            parser.read_string(self._read(file))
            return dict(parser.items(section))
        except configparser.Error:
            return {}

    def _table(self, *keys: str) -> dict[str, Any]:
        """Return a table of pyproject.toml, or an empty one if there is something else there."""
        table = self._pyproject
        for key in keys:
            value = table.get(key)
            table = value if isinstance(value, dict) else {}
        return table


def _for_tests(lists: dict[str, Any]) -> list[str]:
    """Return the names of those extras or dependency groups that the tests need."""
    usual = [name for name in _TEST_NAMES if name in lists]
    if usual:
        return usual
    with_pytest = [name for name in lists if _NAME.fullmatch(name) and "pytest" in str(lists[name])]
    if with_pytest and "dev" not in with_pytest:
        return with_pytest[:1]
    return ["dev"] if "dev" in lists else []


def _options(option: str, values: list[str]) -> list[str]:
    return [word for value in values for word in (option, value)]


def _names(text: str, package: str) -> bool:
    return bool(re.search(rf"(?m)(?:^|['\"]){package}(?![\w-])", text))
