import json
import tomllib

import pytest

from subagents.testing.suggestions import suggest, suggest_for


def suggested(files):
    return suggest({path.partition("/")[0] for path in files}, lambda path: files.get(path, ""))


def package(**manifest):
    return json.dumps({"scripts": {"test": "jest"}} | manifest)


@pytest.mark.parametrize(
    ("files", "setup", "test"),
    [
        (
            {"uv.lock": "", "pyproject.toml": '[dependency-groups]\ntests = ["pytest"]\ndocs = []'},
            "uv sync --frozen --group tests",
            "uv run --no-sync python -m pytest",
        ),
        (
            {"pyproject.toml": '[tool.poetry.group.test]\noptional = true\nx = "pytest"'},
            "poetry install --with test",
            "poetry run python -m pytest",
        ),
        (
            {"setup.py": "setup(extras_require={'testing': []})", "requirements/test.txt": "mock"},
            "python3 -m venv .venv && "
            ".venv/bin/pip install -e '.[testing]' -r requirements/test.txt pytest",
            ". .venv/bin/activate && python -m pytest",
        ),
        ({"package.json": package()}, "npm install --no-package-lock", "npm test"),
        ({"package.json": package(packageManager="pnpm@9.1.0")}, "pnpm install", "pnpm test"),
        (
            {"package.json": package(), "yarn.lock": "", ".yarnrc.yml": ""},
            "yarn install --immutable",
            "yarn test",
        ),
        (
            {"Cargo.toml": "[workspace]", "requirements.txt": "mkdocs"},
            "cargo fetch",
            "cargo test --workspace",
        ),
        ({"go.mod": "", "package.json": "{}"}, "go mod download", "go test ./..."),
        ({"Makefile": "check := no\nall:\ntest: all\n"}, None, "make test"),
    ],
)
def test_the_commands_fit_the_project(files, setup, test):
    suggestion = suggested(files)

    assert (suggestion.setup, suggestion.test) == (setup, test)
    assert tomllib.loads(suggestion.toml) == suggestion.commands


def test_a_linter_and_a_formatter_are_suggested_only_if_set_up_and_installed():
    settings = "[tool.ruff.format]\nquote-style = 'single'\n"
    group = '[dependency-groups]\ndev = ["pytest", "ruff>=0.5"]'

    assert suggested({"uv.lock": "", "pyproject.toml": settings}).lint is None
    assert suggested({"uv.lock": "", "pyproject.toml": group}).format is None
    both = suggested({"uv.lock": "", "pyproject.toml": settings + group})
    assert both.lint == "uv run --no-sync ruff check"
    assert both.format == "uv run --no-sync ruff format"


@pytest.mark.parametrize(
    "files",
    [
        {"uv.lock": "", "pyproject.toml": '[dependency-groups]\n"x; evil" = ["pytest"]'},
        {"setup.py": "#", "tox.ini": "[testenv]\ndeps =\n --index-url=evil\n $(evil)\n a;evil"},
        {"package.json": package(packageManager="evil@1", scripts={"test": "evil"})},
        {"CMakeLists.txt": 'option($(evil)_BUILD_TESTS "" OFF)'},
    ],
)
def test_a_manifest_cannot_write_into_a_command(files):
    assert "evil" not in suggested(files).toml


@pytest.mark.parametrize("text", ["", "[", "[]", '{"scripts": 1}', "tool = 1\nproject = []"])
def test_a_manifest_that_is_broken_or_says_nothing_of_tests_gives_no_suggestion(text):
    assert suggested({"package.json": text, "pyproject.toml": text, "Makefile": text}) is None


async def test_lone_test_files_submodules_and_the_services_of_ci_count(make_repo, new_context):
    files = {
        "setup.py": "setup()",
        "tests.py": "",
        ".gitmodules": '[submodule "suite"]\n\tpath = suite\n\tpath = $(reboot)\n',
        ".github/workflows/ci.yml": "services:\n  db:\n    image: postgres:16\n# No redis.\n",
    }
    make_repo("api", files)
    [repository] = (await new_context()).scope.repositories

    suggestion = await suggest_for(repository)

    assert suggestion.test.endswith("pytest tests.py --ignore=suite")
    assert suggestion.toml.endswith('services = ["postgres"]')
