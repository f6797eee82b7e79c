import os
import sys
import venv

import pytest

from subagents.sandbox.command import Command
from subagents.sandbox.sandbox import Sandbox
from subagents.sandbox.toolchains import find_toolchains
from subagents.sandbox.version_managers import variables_for_checkout
from subagents.settings import load_settings


@pytest.fixture
def user(tmp_path, monkeypatch):
    """The operator's home folder, with only the system's programs on PATH."""
    for name in list(os.environ):
        if name.startswith(("PYENV_", "RUSTUP_", "CARGO_", "XDG_", "UV_", "JAVA_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    return tmp_path / "user"


def write(file, text=""):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


def program(file, script="true"):
    write(file, f"#!/bin/sh\n{script}\n").chmod(0o755)
    return file


def link(file, target):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.symlink_to(target)


def put_on_path(*folders):
    os.environ["PATH"] = os.pathsep.join([*map(str, folders), os.environ["PATH"]])


def visible(*files):
    paths = find_toolchains(load_settings()).paths
    return [file for file in files if any(file.is_relative_to(path) for path in paths)]


@pytest.fixture
def confined(sandbox, tmp_path):
    async def run(script):
        box = Sandbox(load_settings())
        assert await box.cause() is None
        scratch = tmp_path / "scratch"
        scratch.mkdir(exist_ok=True)
        home = box.home_in(scratch / "home")
        command = Command(
            script=script, folder=home.target, mounts=[], home=home, scratch=scratch, timeout=60
        )
        output = bytearray()
        await box.run(command, lambda data: output.extend(data) or True)
        return output.decode()

    return run


async def test_programs_in_the_home_folder_start_and_its_secrets_stay_outside(user, confined):
    # This is how pipx and `uv tool` install a program.
    environment = user / ".local/share/pipx/venvs/greet"
    venv.create(environment, symlinks=True)
    version = f"python{sys.version_info.major}.{sys.version_info.minor}"
    write(environment / "lib" / version / "site-packages/greeting.py", "print('hello from pipx')")
    write(environment / "bin/greet", f"#!{environment}/bin/python\nimport greeting").chmod(0o755)
    link(user / ".local/bin/greet", environment / "bin/greet")
    # This is how nvm does.
    node = user / ".nvm/versions/node/v22.0.0"
    program(node / "lib/node_modules/npm/bin/npm-cli.js", "echo hello from nvm")
    link(node / "bin/npm", "../lib/node_modules/npm/bin/npm-cli.js")
    program(user / ".cargo/bin/rustup", 'cat "$RUSTUP_HOME/settings.toml"')
    write(user / ".rustup/settings.toml", "# hello from rustup\n")
    secrets = [
        write(file, "_authToken=hunter2")
        for file in (
            user / ".cargo/credentials.toml",
            user / ".local/share/uv/credentials/credentials.toml",
            user / "notes.txt",
            node / "etc/npmrc",
            environment / "pip.conf",
        )
    ]
    put_on_path(user / ".local/bin", node / "bin", user / ".cargo/bin", user)

    reading = f"cat {' '.join(map(str, secrets))}"
    output = await confined(f"greet; npm; rustup; {reading}; touch {node}/bin/new")

    assert output.count("hello from") == 3
    assert "hunter2" not in output
    assert not (node / "bin/new").exists()


def test_no_folder_is_taken_from_the_workspace_or_relative_to_it(user, workspace, tmp_path):
    inside = program(workspace / "api/.venv/bin/python")
    link(user / "shortcut", inside.parent)
    link(user / "bin/python", inside)
    put_on_path(inside.parent, user / "shortcut", "api/.venv/bin", ".", "", user / "bin", tmp_path)

    toolchains = find_toolchains(load_settings())

    assert toolchains.variables["PATH"] == f"{user}/bin:/usr/bin:/bin"
    assert str(inside.parent) in toolchains.left_out
    assert visible(inside) == []


def test_a_folder_that_holds_something_private_is_shown_without_it(user, set_env):
    tools = user / "tools"
    wanted = [program(tools / "run"), program(tools / "data/other"), program(user / ".cargo/bin/x")]
    private = [
        write(tools / "data/gofer/gofer.db"),
        write(tools / "gofer.toml"),
        write(tools / "code/api/.env"),
        write(user / ".cargo/credentials.toml"),
    ]
    link(tools / "up", user)
    put_on_path(tools)
    set_env(
        GOFER_HOME=str(tools / "data/gofer"),
        GOFER_CONFIG=str(tools / "gofer.toml"),
        GOFER_WORKSPACE=str(tools / "code"),
        GOFER_SANDBOX_PATHS="~/.cargo",
    )

    assert visible(*wanted, *private, tools / "up") == wanted


def test_sdkman_conda_go_and_uv_come_with_their_own_parts(user, set_env):
    maven = user / ".sdkman/candidates/maven/3.9.9"
    link(maven.with_name("current"), maven)
    jdk = user / "jdk"
    conda = user / "miniconda3"
    wanted = [
        program(maven / "bin/mvn"),
        write(maven / "boot/launcher.jar"),
        write(maven / "conf/logging/simplelogger.properties"),
        program(jdk / "bin/java"),
        write(jdk / "conf/security/java.security"),
        program(conda / "bin/uv"),
        write(conda / "ssl/cacert.pem"),
        program(user / "sdk/go/bin/go"),
        write(user / "sdk/go/pkg/tool/compile"),
        write(user / "sdk/go/src/fmt/print.go"),
        program(user / ".local/share/uv/python/cpython-3.13/bin/python"),
    ]
    private = [
        write(maven / "conf/settings.xml", "<server><password>hunter2</password></server>"),
        write(conda / ".condarc"),
        write(conda / "conda-meta/state"),
    ]
    put_on_path(maven.with_name("current") / "bin", conda / "bin", user / "sdk/go/bin")
    set_env(JAVA_HOME=str(jdk))

    assert visible(*wanted, *private) == wanted
    assert visible(maven.with_name("current") / "conf/settings.xml") == []


@pytest.fixture
def pyenv(user):
    root = user / ".pyenv"
    program(root / "shims/python3")
    program(root / "versions/3.11.9/bin/python3")
    write(root / "version", "3.11.9\n")
    put_on_path(root / "shims")
    return root


def test_the_fingerprint_changes_when_a_toolchain_is_switched_or_upgraded(user, pyenv, set_env):
    def fingerprint():
        return find_toolchains(load_settings()).fingerprint

    seen = [fingerprint()]
    put_on_path(program(user / "bin/unrelated").parent)
    assert fingerprint() == seen[0]

    program(pyenv / "versions/3.12.4/bin/python3")
    seen.append(fingerprint())
    write(pyenv / "version", "3.12.4\n")
    seen.append(fingerprint())
    set_env(PYENV_VERSION="3.11.9")
    seen.append(fingerprint())
    program(user / "bin/node", "echo 20")
    seen.append(fingerprint())
    program(user / "bin/node", "echo 22.1")
    seen.append(fingerprint())

    assert len(set(seen)) == len(seen)


def test_the_python_that_pyenv_chose_for_gofer_is_not_forced_on_projects(user, pyenv, set_env):
    put_on_path(pyenv / "versions/3.11.9/bin")
    set_env(PYENV_ROOT=str(pyenv), PYENV_DIR=str(user), PYENV_VERSION="3.11.9")

    variables = find_toolchains(load_settings()).variables

    assert variables["PATH"].startswith(f"{pyenv}/shims:")
    assert "PYENV_VERSION" not in variables


def test_versions_that_are_pinned_outside_of_git_follow_a_checkout(user, workspace):
    checkout = workspace / "api"
    write(workspace / ".python-version", "# Newest first.\n3.12.4\n3.11\n$(reboot)\n")
    write(user / ".rustup/settings.toml", f'[overrides]\n"{checkout}" = "nightly"')

    assert variables_for_checkout(checkout) == {
        "PYENV_VERSION": "3.12.4:3.11",
        "RUSTUP_TOOLCHAIN": "nightly",
    }
    copy = write(user / "copy/.python-version", "3.13").parent
    assert "PYENV_VERSION" not in variables_for_checkout(checkout, copy)


def test_a_workspace_that_is_the_home_folder_keeps_its_toolchains(user, set_env):
    python = program(user / ".pyenv/shims/python")
    conda = program(user / "miniconda/bin/conda")
    planted = program(user / "api/bin/python")
    for checkout in (".pyenv", "api"):
        (user / checkout / ".git").mkdir()
    put_on_path(python.parent, conda.parent, planted.parent)
    set_env(GOFER_WORKSPACE=user)

    assert visible(python, conda, planted) == [python, conda]
