import gc
import io
import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from bot.terminal.app import run
from subagents.core.caller import Caller
from subagents.engine import Engine
from subagents.settings import load_settings, models
from tests.support.model_server import ModelServer
from tests.support.registry import serve_registry
from tests.support.repos import Repo
from tests.support.team import running_team

pytest_plugins = [
    "tests.support.discord_server",
    "tests.support.mirrors",
    "tests.support.databases",
    "tests.support.projects",
    "tests.support.postgres_pass",
    "tests.support.skips",
]

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=60,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")

# Started in the background, pytest ignores Ctrl-C, and so would the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

_NEWER_GIT = Path(__file__).parents[1] / ".tools/git/bin"
_OUTSIDE_SETTINGS = (
    "GOFER_",
    "DISCORD_",
    "ANTHROPIC_",
    "OPENAI_",
    "GITHUB_",
    "GITEA_",
    "GIT_",
    "XDG_",
)


def pytest_collection_finish():
    """Keep the collector off the libraries' many objects, as the `gofer` command does."""
    gc.set_threshold(50_000)
    gc.freeze()


def pytest_sessionfinish():
    """Spare the collection of every object as Python exits."""
    gc.freeze()


def pytest_xdist_auto_num_workers():
    """Run two tests on each core, since a test spends half of its time waiting."""
    return min((os.cpu_count() or 1) * 2, 8)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """An empty workspace and home. Nothing of the real machine's settings shows through."""
    for name in [name for name in os.environ if name.startswith(_OUTSIDE_SETTINGS)]:
        monkeypatch.delenv(name)
    folder = tmp_path / "workspace"
    folder.mkdir()
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    # No public authority is trusted. Each new client and each fetch would read them all.
    for name in ("SSL_CERT_DIR", "GIT_SSL_CAPATH"):
        monkeypatch.setenv(name, str(tmp_path / "user"))
    monkeypatch.setenv("SSL_CERT_FILE", "")
    monkeypatch.setenv("GOFER_WORKSPACE", str(folder))
    monkeypatch.setenv("GOFER_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def set_env(monkeypatch):
    def apply(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return apply


@pytest.fixture
def make_repo(workspace):
    return lambda name, files=None, **options: Repo.create(workspace / name, files, **options)


@pytest.fixture(autouse=True)
def before_any_retirement(monkeypatch):
    monkeypatch.setattr(models, "today", lambda: date(2026, 12, 26))


@pytest.fixture
def model_server():
    with ModelServer(is_strict=True) as server:
        yield server
    assert server.refusals == [], "The real provider would have refused a request."


@pytest.fixture
def model(model_server, set_env):
    """A scripted model behind the Anthropic format."""
    set_env(**model_server.settings("anthropic"))
    return model_server


@pytest.fixture
def light_model(model_server, set_env):
    """For a test that starts a process: OpenAI's SDK loads in a third of the time."""
    set_env(**model_server.settings("openai"))
    return model_server


@pytest.fixture(params=["anthropic", "openai"])
def each_model(request, model_server, set_env):
    """The test runs once on each wire format."""
    set_env(**model_server.settings(request.param))
    return model_server


@pytest.fixture
async def new_context():
    """Make a context, on a new engine, from the settings and repositories as they are then."""
    engines = []

    async def make(**caller):
        engine = Engine(load_settings())
        engines.append(engine)
        return await engine.context(Caller(**{"user_id": "1", "name": "member"} | caller))

    yield make
    for engine in engines:
        await engine.aclose()


@pytest.fixture
async def running(workspace):
    async with running_team() as started:
        yield started


@pytest.fixture
def simcord_env(running):
    """SimCord's plugin looks for this: it sets the test's clock and prints what the bot did."""
    return running.env


@pytest.fixture
def team(running, simcord_env):
    """The running bot. List `model` before it, or use `running_team()` after changing settings."""
    return running


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def gofer(capsys, monkeypatch):
    """Run a command line in this process. It has its own event loop: the test is not async."""
    monkeypatch.setenv("PYTHONDEVMODE", "")  # A bug raises instead of being summed up.

    def call(*arguments, stdin=b""):
        data = stdin if isinstance(stdin, bytes) else stdin.encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        capsys.readouterr()
        code = run([str(argument) for argument in arguments])
        return Ran(code, *capsys.readouterr())

    return call


@pytest.fixture
def open_profile(set_env):
    set_env(GOFER_PROFILE="open")


@pytest.fixture
async def sandbox(new_context):
    """Skip the test where commands cannot be confined."""
    context = await new_context()
    problem = await context.engine.sandbox.problem()
    if problem:
        pytest.skip(problem)


@pytest.fixture(autouse=True)
def git_with_reftable(request, monkeypatch):
    """Give a test that is marked `reftable` a newer git. All other tests use the system's."""
    if not request.node.get_closest_marker("reftable"):
        return
    if (_NEWER_GIT / "git").exists():
        monkeypatch.setenv("PATH", str(_NEWER_GIT), prepend=os.pathsep)
    usage = subprocess.run(["git", "init", "-h"], capture_output=True).stdout
    if b"ref-format" not in usage:
        pytest.skip("Reftable needs git 2.45; `.ci/install-tools git` installs one.")


@pytest.fixture
def no_sandbox(no_namespaces, tmp_path):
    """A machine where Landlock fails too."""
    program = tmp_path / "bin/setsid"
    program.write_text("#!/bin/sh\necho 'Landlock is disabled at boot time' >&2\nexit 1\n")
    program.chmod(0o755)


@pytest.fixture(params=["bubblewrap", "Landlock"])
async def each_sandbox(request, new_context):
    """Run the test under each kind of sandbox, and give it the kind's name."""
    if request.param == "Landlock":
        request.getfixturevalue("no_namespaces")
    sandbox = (await new_context()).engine.sandbox
    if await sandbox.kind() != request.param:
        pytest.skip(await sandbox.cause() or f"{request.param} does not work here.")
    return request.param


@pytest.fixture
def registry():
    """A web server on the host's loopback, which notes the paths that it is asked for."""
    with serve_registry() as server:
        yield server


@pytest.fixture
def no_namespaces(tmp_path, monkeypatch):
    """A bubblewrap that fails as it does in a container without user namespaces."""
    (tmp_path / "bin").mkdir()
    program = tmp_path / "bin/bwrap"
    program.write_text(
        "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2\nexit 1\n"
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=":")
