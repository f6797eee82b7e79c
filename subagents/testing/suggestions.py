"""The commands that usually install, test, lint and format a project, told from its files.

A project's files only choose among the commands written here. Each `setup` fetches all that its
`test` needs, since that runs offline. It leaves no build of the project's own code behind, since
one install serves many revisions.
"""

import json
import re
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, replace
from typing import Any

from subagents.git.queries import list_tree
from subagents.git.repository import Repository
from subagents.sandbox.services import USUAL_PORTS, is_installed
from subagents.testing.python_projects import PYTHON_FILES, PythonProject

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_MANIFESTS = (*PYTHON_FILES, *_MAKEFILES, "package.json", "Cargo.toml", "CMakeLists.txt")
_CI_FILES = (".github/workflows", ".gitea/workflows", ".gitlab-ci.yml", ".travis.yml", ".circleci")
# This matches `image: postgres:16`, an entry `- postgresql` and a key `postgresql:`.
_STARTS_SERVICE = "^ *(- |image: |- image: )?([a-z]+/)?{}(ql|-server)?(:.*)?$"
_NODE_LOCKFILES = {
    # With --frozen-lockfile, pnpm refuses the lockfile of an older pnpm.
    "pnpm-lock.yaml": ("pnpm", "pnpm install"),
    "yarn.lock": ("yarn", "yarn install --frozen-lockfile"),
    "bun.lock": ("bun", "bun install --frozen-lockfile"),
    "bun.lockb": ("bun", "bun install --frozen-lockfile"),
    "package-lock.json": ("npm", "npm ci"),
    "npm-shrinkwrap.json": ("npm", "npm ci"),
}
# This is `mvn clean`, without another start of Java and another plugin to fetch.
_REMOVE_MAVENS_BUILD = "find . -name target -prune -execdir test -f pom.xml ';' -exec rm -r {} +"
_CMAKE_TEST_OPTION = re.compile(
    r"(?a)(?i:option)\s*\(\s*((?:\w{1,40}_)?(?:(?:BUILD|ENABLE|WITH)_(?:UNIT_?)?)?TEST(?:S|ING)?)\s"
)


@dataclass(frozen=True)
class Suggestion:
    """The commands to offer for a repository's table in gofer.toml."""

    # The file that they were chosen by, such as `uv.lock`.
    source: str
    setup: str | None
    test: str
    lint: str | None = None
    format: str | None = None
    services: tuple[str, ...] = ()

    @property
    def commands(self) -> dict[str, str | tuple[str, ...]]:
        """Return the commands and services that there are, by their keys in `[repos.NAME]`."""
        return {key: value for key, value in asdict(self).items() if value and key != "source"}

    @property
    def toml(self) -> str:
        """Return the commands as lines for gofer.toml."""
        return "\n".join(f"{key} = {json.dumps(value)}" for key, value in self.commands.items())


@dataclass(frozen=True)
class _ProjectFiles:
    """The names in a project's top folder, and the function that reads one of its files."""

    names: Collection[str]
    read: Callable[[str], str]

    def first_of(self, *names: str) -> str | None:
        return next((name for name in names if name in self.names), None)


def suggest(top_files: Collection[str], read: Callable[[str], str]) -> Suggestion | None:
    """Return the commands for a project whose top folder has these names, if its kind is known.

    `read` returns the text of a file, or "" if there is none.
    """
    files = _ProjectFiles(top_files, read)
    # Many projects have a package.json, a requirements.txt or a Makefile just for their tools.
    kinds = (
        _locked_python,
        _ruby,
        _composer,
        _cargo,
        _go,
        _maven,
        _gradle,
        _python_package,
        _node,
        _dotnet,
        _cmake,
        _python_requirements,
        _make,
    )
    for kind in kinds:
        suggestion = kind(files)
        if suggestion:
            return suggestion
    return None


async def suggest_for(repository: Repository) -> Suggestion | None:
    """Return the commands for a repository. Raises GitError if it has no commit."""
    top_files = await list_tree(repository.git, repository.revision or "HEAD")
    texts = {}
    for path in _MANIFESTS:
        if path.partition("/")[0] in top_files:
            content = await repository.read(path) or b""
            texts[path] = content.decode("utf-8-sig", errors="replace")
    suggestion = suggest(top_files, lambda path: texts.get(path, ""))
    if suggestion is None:
        return None
    return replace(suggestion, services=await _services_of_ci(repository))


async def _services_of_ci(repository: Repository) -> tuple[str, ...]:
    """Return the services that the repository's own CI starts, and that this machine has."""
    named = []
    for name in filter(is_installed, USUAL_PORTS):
        options = ("--quiet", "--extended-regexp", "-e", _STARTS_SERVICE.format(name))
        revision = repository.revision or "HEAD"
        search = await repository.git("grep", *options, revision, "--", *_CI_FILES, ok=(0, 1))
        if search.code == 0:
            named.append(name)
    return tuple(named)


def _locked_python(files: _ProjectFiles) -> Suggestion | None:
    source = files.first_of("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock")
    project = PythonProject(files.names, files.read)
    if source == "uv.lock":
        return _python(source, project, project.uv_setup(is_locked=True), "uv run --no-sync ")
    if source == "poetry.lock":
        return _python(source, project, project.poetry_setup(), "poetry run ")
    if source == "pdm.lock":
        return _python(source, project, "pdm sync --group :all", "pdm run ")
    if source == "Pipfile.lock":
        return _python(source, project, "pipenv sync --dev", "pipenv run ")
    return None


def _python_package(files: _ProjectFiles) -> Suggestion | None:
    source = files.first_of("pyproject.toml", "setup.py")
    project = PythonProject(files.names, files.read)
    if source is None:
        return None
    if project.uses_poetry:
        return _python(source, project, project.poetry_setup(), "poetry run ")
    if project.uses_uv:
        return _python(source, project, project.uv_setup(is_locked=False), "uv run --no-sync ")
    return _pip(source, project) if project.is_package else None


def _python_requirements(files: _ProjectFiles) -> Suggestion | None:
    project = PythonProject(files.names, files.read)
    if "requirements.txt" in files.names:
        return _pip("requirements.txt", project)
    return _pip(project.requirement_files[0], project) if project.requirement_files else None


def _pip(source: str, project: PythonProject) -> Suggestion:
    # Tests often start the project's own programs by name, so those must be on PATH.
    prefix = ". .venv/bin/activate && "
    return _python(source, project, project.pip_setup(), prefix, project.installed_by_pip())


def _python(
    source: str, project: PythonProject, setup: str, prefix: str, installed: str | None = None
) -> Suggestion:
    """Return a Python project's commands. `prefix` makes a program run in its environment."""
    if installed is None:
        installed = project.installed_by_default()
    lint = project.lint(installed)
    formatter = project.format(installed)
    return Suggestion(
        source,
        setup,
        test=prefix + project.test,
        lint=prefix + lint if lint else None,
        format=prefix + formatter if formatter else None,
    )


def _node(files: _ProjectFiles) -> Suggestion | None:
    lockfile = files.first_of(*_NODE_LOCKFILES)
    manifest = _json_object(files.read("package.json"))
    declared_manager = str(manifest.get("packageManager")).partition("@")[0]
    if lockfile:
        manager, setup = _NODE_LOCKFILES[lockfile]
    elif declared_manager in ("pnpm", "yarn", "bun"):
        manager = declared_manager
        setup = f"{manager} install"
    else:
        manager = "npm"
        setup = "npm install --no-package-lock"
    if lockfile == "yarn.lock" and ".yarnrc.yml" in files.names:
        setup = "yarn install --immutable"

    scripts = manifest.get("scripts")
    if not isinstance(scripts, dict):
        scripts = {}
    has_workspaces = "workspaces" in manifest or "pnpm-workspace.yaml" in files.names
    test = _node_test(manager, scripts, has_workspaces=has_workspaces)
    if test is None:
        return None
    # A linter that rewrites files, or a formatter that only checks them, would do the wrong job.
    has_lint = "lint" in scripts and not re.search(r"--(?:fix|write)", str(scripts["lint"]))
    has_format = "format" in scripts and not re.search(r"check| -c\b", str(scripts["format"]))
    return Suggestion(
        lockfile or "package.json",
        setup,
        test,
        lint=f"{manager} run lint" if has_lint else None,
        format=f"{manager} run format" if has_format else None,
    )


def _node_test(manager: str, scripts: dict[str, Any], *, has_workspaces: bool) -> str | None:
    """Return the command that runs a Node project's tests, or None if it has none."""
    script = str(scripts.get("test", ""))
    has_script = script and "no test specified" not in script
    if has_script:
        # `bun test` is Bun's own runner, and not the script.
        test = "bun run test" if manager == "bun" else f"{manager} test"
    elif manager == "bun":
        return "bun test"
    elif has_workspaces and manager == "pnpm":
        test = "pnpm --recursive test"
    elif has_workspaces and manager == "npm":
        test = "npm test --workspaces --if-present"
    else:
        return None
    if "react-scripts" in script:
        test = f"CI=true {test}"  # Otherwise it waits for changes, for ever.
    # The packages of a workspace import one another's builds.
    if has_workspaces and "build" in scripts and "build" not in script:
        return f"{manager} run build && {test}"
    return test


def _cargo(files: _ProjectFiles) -> Suggestion | None:
    source = files.first_of("Cargo.lock", "Cargo.toml")
    if source is None:
        return None
    manifest = files.read("Cargo.toml")
    wants_every_member = "[workspace]" in manifest and "default-members" not in manifest
    scope = " --workspace" if wants_every_member else ""
    test = f"cargo test{scope}"
    return Suggestion(source, "cargo fetch", test, f"cargo clippy{scope}", "cargo fmt --all")


def _go(files: _ProjectFiles) -> Suggestion | None:
    source = files.first_of("go.sum", "go.mod")
    if source is None:
        return None
    return Suggestion(source, "go mod download", "go test ./...", "go vet ./...", "go fmt ./...")


def _maven(files: _ProjectFiles) -> Suggestion | None:
    if "pom.xml" not in files.names:
        return None
    maven = "sh mvnw -B" if "mvnw" in files.names else "mvn -B"
    # Maven fetches the plugin for a test framework only when it has a test to run with it.
    fetch = f"{maven} -Dmaven.test.failure.ignore=true test"
    setup = f"{fetch} && {_REMOVE_MAVENS_BUILD}"
    return Suggestion("pom.xml", setup, f"{maven} --offline test")


def _gradle(files: _ProjectFiles) -> Suggestion | None:
    source = files.first_of(
        "build.gradle.kts", "build.gradle", "settings.gradle.kts", "settings.gradle"
    )
    if source is None:
        return None
    gradle = "./gradlew --no-daemon" if "gradlew" in files.names else "gradle --no-daemon"
    # Gradle fetches what tests need at run time only when it runs them, and some may fail.
    setup = f"{gradle} testClasses && {{ {gradle} --continue test; {gradle} clean; }}"
    return Suggestion(source, setup, f"{gradle} --offline test")


def _ruby(files: _ProjectFiles) -> Suggestion | None:
    source = files.first_of("Gemfile.lock", "Gemfile")
    # A Gemfile with neither of these is usually for the project's web site.
    if source is None or files.first_of("Rakefile", ".rspec") is None:
        return None
    setup = "bundle config set --local path vendor/bundle && bundle install"
    runner = "rspec" if ".rspec" in files.names else "rake"
    return Suggestion(source, setup, f"bundle exec {runner}")


def _composer(files: _ProjectFiles) -> Suggestion | None:
    source = files.first_of("composer.lock", "composer.json")
    has_phpunit = any(name.startswith("phpunit.") for name in files.names)
    if source is None or not has_phpunit:
        return None
    return Suggestion(source, "composer install", "vendor/bin/phpunit")


def _dotnet(files: _ProjectFiles) -> Suggestion | None:
    solutions = [name for name in files.names if name.endswith((".sln", ".slnx"))]
    if len(solutions) != 1 or "CMakeLists.txt" in files.names:
        return None
    return Suggestion("a solution file", "dotnet restore", "dotnet test --no-restore")


def _cmake(files: _ProjectFiles) -> Suggestion | None:
    if "CMakeLists.txt" not in files.names:
        return None
    switches = dict.fromkeys(_CMAKE_TEST_OPTION.findall(files.read("CMakeLists.txt")))
    steps = [
        " ".join(["cmake -S . -B build", *(f"-D{name}=ON" for name in switches)]),
        'cmake --build build --parallel "$(nproc)"',
        "ctest --test-dir build --output-on-failure --no-tests=error",
    ]
    return Suggestion("CMakeLists.txt", None, " && ".join(steps))


def _make(files: _ProjectFiles) -> Suggestion | None:
    source = files.first_of(*_MAKEFILES)
    if source is None:
        return None
    targets = re.findall(r"(?m)^([\w-]+)[ \t\w-]*:(?!=)", files.read(source))
    for target in ("test", "check", "tests"):
        if target in targets:
            return Suggestion(source, None, f"make {target}")
    return None


def _json_object(text: str) -> dict[str, Any]:
    """Return the object that `text` holds, or an empty one if it holds anything else."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
