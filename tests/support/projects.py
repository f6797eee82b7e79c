"""One repository on each kind of forge, for the tests that all must pass."""

import json
import os
from pathlib import Path

import pytest

from tests.support.gitea import GITEA, running_gitea
from tests.support.gitlab.project import Project as GitLabProject
from tests.support.gitlab.server import GitLab
from tests.support.mirrors import branch

LINES = [f"step_{number}()\n" for number in range(1, 31)]
FILES = {"app.py": "".join(LINES)}
COMMIT = {"type": "fix", "subject": "round refunds up"}


@pytest.fixture(scope="session")
def gitea(tmp_path_factory):
    if not GITEA:
        pytest.skip("Gitea is not installed; `.ci/install-tools gitea` installs it.")
    with running_gitea(tmp_path_factory.mktemp("gitea")) as server:
        yield server


@pytest.fixture
def gitlab(tmp_path, set_env):
    """The loopback GitLab, with Gofer pointed at it. List it before `team`."""
    with GitLab(tmp_path / "gitlab") as server:
        set_env(**server.settings())
        yield server


@pytest.fixture
def on_github(forge):
    return forge.host("acme/api", FILES)


@pytest.fixture
def on_gitea(gitea, tmp_path, set_env):
    set_env(**gitea.settings())
    return gitea.host(tmp_path / "developer", FILES)


@pytest.fixture
def on_gitlab(gitlab):
    return gitlab.host("acme/backend/api", FILES)


@pytest.fixture(params=["github", "gitea", "gitlab"])
def project(request):
    """The test runs on each kind of forge. List it before `team`."""
    return request.getfixturevalue(f"on_{request.param}")


@pytest.fixture
def writing():
    """The operator has turned writing on for api."""
    configure(write=True)


def configure(**table):
    """The operator's `[repos.api]`."""
    (home := Path(os.environ["GOFER_HOME"])).mkdir(exist_ok=True)
    variables = {f"env.{name}": value for name, value in table.pop("env", {}).items()}
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in (table | variables).items())
    (home / "gofer.toml").write_text(f"[repos.api]\n{''.join(lines)}")


def edited(**lines):
    """app.py with some lines replaced, as in `edited(line_3="x")`."""
    new = (lines.get(f"line_{at}", line[:-1]) for at, line in enumerate(LINES, 1))
    return {"app.py": "\n".join(new) + "\n"}


def is_on_gitlab(project):
    return isinstance(project, GitLabProject)


def reference(project, number):
    """What the forge calls a pull request."""
    return f"{'!' if is_on_gitlab(project) else '#'}{number}"


def propose(project, name, files=None, **options):
    """Open a pull request from a new branch, and give its number."""
    branch(project.repo, name, files or {f"{name}.py": "one\ntwo\n"})
    return project.open_pull(name, **options)


def push_to(project, name, files, env=None):
    project.repo.git("checkout", "-q", name)
    sha = project.repo.commit(f"Change {', '.join(files)}", files, env=env)
    project.repo.git("checkout", "-q", "main")
    project.push(name)
    return sha
