"""Setting up outside agents: a scripted one, and the real ones from npm."""

import json
import os
import shutil
import sys
from pathlib import Path
from textwrap import dedent

import psutil
import pytest

from tests.support.model_formats import FreeText
from tests.support.model_server import Say

_TOOLS = Path(__file__).parents[2] / ".tools"
REAL_AGENTS_PATH = [_TOOLS / "node/bin", _TOOLS / "agents/node_modules/.bin"]
REAL_COMMANDS = {"claude": "claude-agent-acp", "codex": "codex-acp", "opencode": "opencode"}


def add_agent(name, command, **table):
    """Add `[agents.NAME]` to the operator's gofer.toml, unless it is there."""
    home = Path(os.environ["GOFER_HOME"])
    home.mkdir(exist_ok=True)
    file = home / "gofer.toml"
    old = file.read_text() if file.exists() else ""
    if f"[agents.{name}]" not in old:
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in table.items())
        file.write_text(
            f"{old}\n[agents.{name}]\ncommand = {json.dumps(command)}\n{''.join(lines)}"
        )


def robot_does(script, *traits, **table):
    """Have the agent `robot` run `script` for each prompt. See `scripted_agent.py`."""
    folder = Path(os.environ["GOFER_HOME"]).with_name("robot")
    folder.mkdir(exist_ok=True)
    program = shutil.copy(Path(__file__).with_name("scripted_agent.py"), folder)
    (folder / "script.py").write_text(dedent(script))
    python = os.path.realpath(sys.executable)
    add_agent("robot", [python, "-IS", program, str(folder / "script.py"), *traits], **table)


def processes_naming(text):
    """The command lines of the running processes that have `text` in theirs."""
    lines = (" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))
    return [line for line in lines if str(text) in line]


def use_real_agent(name, monkeypatch):
    if not all(folder.is_dir() for folder in REAL_AGENTS_PATH):
        pytest.skip("The agents are not installed; `.ci/install-tools agents` installs them.")
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, REAL_AGENTS_PATH)), prepend=os.pathsep)
    add_agent(name, [REAL_COMMANDS[name]])


def shell_call(agent, command):
    """The reply with which a model has a real agent run a command."""
    if agent == "codex":
        return Say(calls=[("exec_command", {"cmd": command})])
    name = "Bash" if agent == "claude" else "bash"
    return Say(calls=[(name, {"command": command, "description": "Run it"})])


def gofer_call(agent, tool):
    """The reply with which a model has a real agent call one of Gofer's tools."""
    if agent == "codex":
        return Say(calls=[("exec", FreeText(f"text(await tools.mcp__gofer__{tool}({{}}))"))])
    return Say(calls=[(f"mcp__gofer__{tool}" if agent == "claude" else f"gofer_{tool}", {})])


def is_for_a_title(request):
    return "json_schema" in json.dumps(
        [request.body.get("text"), request.body.get("output_config")]
    )
