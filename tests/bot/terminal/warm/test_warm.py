"""Few, long stories: each warm process takes seconds to load."""

import json
import os
import pty
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from bot.terminal.warm.client import may_run_warm
from subagents.base.locks import is_locked
from tests.support.model_server import Say
from tests.support.terminal import PATIENCE

DRAFT = {"type": "fix", "subject": "retry the café's hooks"}
# `gofer`, which ends by saying whether it had to load the commands itself.
TELLING = """
import atexit, sys
from bot.terminal.app import main
from bot.terminal.warm import client
client.CONNECT_SECONDS = 5
where = lambda: "COLD" if "bot.terminal.dispatch" in sys.modules else "WARM"
atexit.register(lambda: print(where(), file=sys.stderr))
"""


def begin(*arguments, env=(), before="", **options):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    command = [sys.executable, "-P", "-c", f"{TELLING}{before}\nmain()", *arguments]
    return subprocess.Popen(command, env=os.environ | dict(env), **streams | options)


def finish(process):
    """Its exit code, output and errors, and where it ran."""
    out, err = process.communicate(timeout=PATIENCE)
    return process.returncode, out, err[:-5].decode("latin-1"), err[-5:].decode().strip()


def call(*arguments, **options):
    return finish(begin(*arguments, **options))


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] not in (b"", b"Z")


@pytest.fixture
def home(gofer, tmp_path, set_env):
    """Far longer than a socket's path may be."""
    folder = tmp_path / ("long" * 30)
    set_env(GOFER_HOME=folder)
    yield folder
    gofer("warm", "stop")


@pytest.fixture
def processes(gofer, home):
    return lambda: gofer("warm", "status", "--json").json["processes"]


def test_one_process_serves_every_caller_as_a_cold_run_would(
    gofer, home, processes, model_server, make_repo, workspace, tmp_path, set_env
):
    api = make_repo("api").stage({"hooks.py": "retry()\n"})
    model_server.handler = lambda request: DRAFT
    (first := tmp_path / "first").mkdir()
    (first / "json.py").write_text("raise SystemExit('imported from the caller')")
    (home / "warm").mkdir(parents=True, mode=0o700)
    (home / "gofer.toml").write_text("warm = true\n")
    (libraries := tmp_path / "libraries").mkdir()
    (libraries / "pytest.py").write_text("raise ImportError('Users do not have it.')")
    set_env(PYTHONPATH=libraries)

    # Two first uses at once run cold, and leave one process that holds none of their pipes.
    own = model_server.settings("anthropic") | {
        "ALL_PROXY": model_server.url,
        "GOFER_PROFILE": "open",
    }
    starters = [begin("gitstatus", env=own, cwd=first) for _ in range(2)]
    assert [finish(one)[::3] for one in starters] == [(0, "COLD")] * 2
    until(lambda: processes()[0]["ready"])
    [pid] = [one["pid"] for one in processes()]
    assert f"Running as process {pid}" in gofer("warm", "status").out
    if sys.platform == "linux":
        assert os.listdir(f"/proc/{pid}/task") == [str(pid)]
        assert os.readlink(f"/proc/{pid}/cwd") == str(home / "warm")
        assert b"ANTHROPIC" not in Path(f"/proc/{pid}/environ").read_bytes()

    # Keys, folder and streams are each caller's own.
    openai = model_server.settings("openai")
    assert call("commit-msg", env=openai)[::3] == (0, "WARM")
    assert model_server.requests[0].provider == "openai"
    for arguments in (["commit-msg", "--json"], ["gitstatus", "--json"], ["review", "--no"]):
        warm, cold = (call(*arguments, env={"GOFER_WARM": it}) for it in ("true", "false"))
        assert (warm[:3], warm[3], cold[3]) == (cold[:3], "WARM", "COLD")
    set_env(**model_server.settings("anthropic"))
    (patch := api.path / "given.patch").write_text(api.git("diff", "--cached") + "\n")
    with patch.open() as piped:
        from_pipe = call("commit-msg", "--file", "-", stdin=piped)
        from_file = call("commit-msg", "--file", patch.name, cwd=api.path)
        own_file = f"/dev/fd/{piped.fileno()}"
        piped.seek(0)
        from_own = call("commit-msg", "--file", own_file, pass_fds=[piped.fileno()])
    assert from_pipe[1::2] == from_file[1::2] == ("fix: retry the café's hooks\n".encode(), "WARM")
    assert from_own[1::2] == (from_pipe[1], "COLD")
    assert call("gitstatus", before="sys.__stdin__ = sys.stdin = None")[::3] == (0, "COLD")
    ours, theirs = pty.openpty()
    assert "nothing to read" in call("summarize", stdin=theirs)[2]
    os.close(ours), os.close(theirs)

    # Unasked, it serves a person at a terminal, and neither a script nor CI.
    (home / "gofer.toml").unlink()
    loaded = "atexit.register(lambda: print(*sys.modules, file=open('loaded', 'w')))"
    for variables, is_at_terminal, is_script, where in [
        ({}, True, False, "WARM"),
        ({}, True, True, "COLD"),
        ({"CI": "1"}, True, False, "COLD"),
        ({}, False, False, "COLD"),
    ]:
        pretend = "sys.stderr = open(os.dup(2), 'w'); os.dup2(0, 2)" if is_at_terminal else ""
        ours, theirs = pty.openpty()
        # A prompt starts a process group. A script in it then starts the command as its child.
        script = "os.fork() and os._exit(os.wait()[1])" if is_script else ""
        before = f"import os; os.setpgrp()\n{script}\n{loaded}; {pretend}"
        ran = call("gitstatus", env={"CI": ""} | variables, stdin=theirs, before=before, cwd=first)
        os.close(ours), os.close(theirs)
        modules = (first / "loaded").read_text().split()
        assert (ran[::3], "subagents" in modules) == ((0, where), where == "COLD")
    (home / "gofer.toml").write_text("warm = true\n")

    # A home that only a settings file names is found too.
    (first / ".env").write_text(f"GOFER_HOME={home}\n")
    assert call("gitstatus", env={"GOFER_HOME": ""}, cwd=first)[::3] == (0, "WARM")

    # The hook's commit has an index of its own, which the next caller does not get.
    gofer("hook", "install")
    api.write({"README.md": "Only this.\n"}).git("commit", "README.md", env={"GIT_EDITOR": "true"})
    assert api.git("log", "-1", "--format=%s") == "fix: retry the café's hooks"
    assert "retry()" not in model_server.requests[-1].text
    assert json.loads(call("gitstatus", "--json")[1])["repos"][0]["staged"] == 1

    # Ctrl-C and SIGTERM end the work.
    for number in (signal.SIGINT, signal.SIGTERM):
        model_server.requests.clear(), model_server.will(Say(output=DRAFT, delay=100))
        asking = begin("commit-msg", "--no-cache")
        until(lambda: model_server.requests)
        asking.send_signal(number)
        assert finish(asking) == (130, b"", "gofer: Interrupted.\n", "WARM")

    # So does the client's death, with the programs that it started; and the work's is no success.
    (slow := tmp_path / "slow").mkdir()
    (slow / "git").write_text(
        f'#!/bin/sh\ncase "$*" in *" diff"*|diff*) echo $$ $PPID $(umask) >{slow}/new; '
        f'mv {slow}/new {slow}/seen; exec sleep 100;; esac\nexec {shutil.which("git")} "$@"\n'
    )
    (slow / "git").chmod(0o755)
    for is_client_killed in (True, False):
        stuck = begin("commit-msg", env={"PATH": f"{slow}:{os.environ['PATH']}"}, umask=0o027)
        until((slow / "seen").exists)
        git, fork, umask = map(int, (slow / "seen").read_text().split())
        os.kill(stuck.pid if is_client_killed else fork, signal.SIGKILL)
        code, _, err, where = finish(stuck)
        if not is_client_killed:
            os.kill(git, signal.SIGKILL)
            assert (code, "was ended" in err, where) == (1, True, "WARM")
        until(lambda: not (is_alive(git) or is_alive(fork)))  # noqa: B023
        assert umask == 27
        (slow / "seen").unlink()

    # One that does not answer is passed over.
    os.kill(pid, signal.SIGSTOP)
    passed_over = call("gitstatus", before="client.CONNECT_SECONDS = 0.1")
    os.kill(pid, signal.SIGCONT)
    assert passed_over[::3] == (0, "COLD")

    # After an upgrade it gives way to a new one, which can be stopped while it loads.
    (libraries / "newer-2.0.dist-info").mkdir()
    assert call("gitstatus")[::3] == (0, "COLD")
    until(lambda: not is_alive(pid))
    [successor] = processes()
    assert gofer("warm", "stop").out == "Stopped.\n"
    until(lambda: not is_alive(successor["pid"]))
    assert gofer("warm", "status").out.startswith("Not running")


def test_the_hook_starts_it_over_a_stale_socket_and_it_exits_when_idle(
    gofer, home, processes, make_repo, monkeypatch
):
    api = make_repo("api")
    hook = ["hook", "run", "--warm", "message"]
    assert "keeps a warm process" in gofer("hook", "install").out
    assert call("gitstatus")[3] == "COLD" and not processes()
    (api.path / ".env").write_text("GOFER_WARM=false\n")
    assert call(*hook, cwd=api.path)[0] == 0 and not processes()
    (api.path / ".env").unlink()
    call(*hook, cwd=api.path)
    [lock] = (home / "warm").iterdir()
    os.kill(processes()[0]["pid"], signal.SIGKILL)
    until(lambda: not is_locked(lock))
    monkeypatch.chdir(lock.parent)
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(f"{lock.stem}.sock")

    impatient = "from bot.terminal.warm import starting; starting.IDLE_SECONDS = 0.1"
    assert call(*hook, cwd=api.path, before=impatient)[::3] == (0, "COLD")

    assert len(processes()) == 1
    until(lambda: not processes())
    assert os.listdir(home / "warm") == []


@pytest.mark.parametrize(
    ("arguments", "with_keyboard", "without"),
    [
        (["prove"], True, True),
        (["--task", "Fix it"], True, True),
        (["--tasks-file=-"], False, True),
        (["pipeline", "run", "nightly"], False, True),
        (["pipeline", "status"], True, True),
        (["why did it fail?"], False, True),
        (["undo"], False, False),
        ([], False, False),
    ],
)
def test_what_may_read_the_keyboard_runs_cold(arguments, with_keyboard, without, monkeypatch):
    for has_keyboard, is_warm in ((True, with_keyboard), (False, without)):
        monkeypatch.setattr(os, "isatty", lambda _, answer=has_keyboard: answer)

        assert may_run_warm(arguments) == is_warm


def test_a_folder_that_others_can_enter_is_not_used(gofer, home, make_repo):
    make_repo("api")
    (home / "warm").mkdir(parents=True)
    (home / "warm").chmod(0o777)

    assert call("gitstatus", env={"GOFER_WARM": "true"})[::3] == (0, "COLD")

    assert os.listdir(home / "warm") == []
    assert "Other users own or can access" in gofer("warm", "status").err
