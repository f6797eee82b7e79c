"""The public surface, read from outside as a user, a script or a model would meet it.

A surface maps a path, such as `cli > gofer review > --json`, to a dict of facts about it.
"""

import asyncio
import dataclasses
import inspect
import json
import os
import re
import sys
from pathlib import Path
from unittest.mock import patch

from mcp import Client, StdioServerParameters

import bot
import subagents
from subagents import Settings, UsageError, all_tasks, create_pipeline, load_settings
from tests.released import story
from tests.released.server import GUILD, MEMBER
from tests.support.forge import Forge
from tests.support.model_server import Say
from tests.support.projects import propose
from tests.support.reading import EXPLAINED, searcher
from tests.support.repos import Repo
from tests.support.team import running_team

# No help lists these, but files that Gofer wrote call them.
HIDDEN_COMMANDS = [("hook", "run")]
# The keys below these are data.
OPAQUE_KEYS = {"rows"}
# What the manual shows of the exported classes. Their other members are internal.
SHOWN_CONSTRUCTORS = ("subagents.Caller", "subagents.Engine")
SHOWN_METHODS = {
    "subagents.Engine": ("context",),
    "subagents.Outcome": ("to_json",),
    "subagents.Task": ("run", "from_text"),
    "subagents.create_pipeline(...)": ("worker", "task", "build"),
}

_MAIN = "import sys; from bot.terminal.app import run; sys.exit(run(sys.argv[1:]))"
_OPTION = re.compile(r"(\* +)?(--?[\w-]+(?:[ ,/]+--?[\w-]+)*) *(<.*?>|[A-Z]{2,}\b|[A-Z](?= +\[))?")


def breaks(released, today):
    """Each way in which something that worked with `released` would fail with `today`."""
    found = []
    for path, facts in released.items():
        if path not in today:
            found.append(f"{path} is gone")
            continue
        for name, was in ({"required": False} | facts).items():
            now = today[path].get(name)
            if name == "required":
                is_kept = was or not now
            elif name in ("choices", "types", "bases"):
                is_kept = set(was) <= set(now or (was if name == "choices" else ()))
            else:
                is_kept = name in today[path] and was == now
            if not is_kept:
                found.append(f"{path}: {name} was {was!r} and is {now!r}")
        if "choices" in today[path] and "choices" not in facts:
            found.append(f"{path} is now limited to choices")
    for path, facts in today.items():
        if facts.get("required") and path not in released and path.rpartition(" > ")[0] in released:
            found.append(f"{path} is new and required")
    return found


def save(surface, release):
    lines = (f"{json.dumps(path)}: {json.dumps(surface[path])}" for path in sorted(surface))
    (release / "surface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def load(release, *parts):
    surface = json.loads((release / "surface.json").read_text())
    found = {path: facts for path, facts in surface.items() if path.split(" > ")[0] in parts}
    assert found, parts
    return found


def everything(gofer, model, root):
    """`gofer(*arguments)` gives an exit code and standard output. `root` holds a recorded home."""
    surface = python() | settings() | command_line(gofer) | json_keys(gofer, model, root)
    return surface | agent_tools() | asyncio.run(mcp_tools()) | asyncio.run(discord())


def unread_json(surface):
    """The commands that take `--json` and whose keys are not in `surface`."""
    commands = [path.split(" > ")[1] for path in surface if path.endswith(" > --json")]
    return [command for command in commands if f"json > {command}" not in surface]


def python():
    """Read the names that the manual calls public, and the members of them that it shows."""
    exports = {
        f"{package.__name__}.{name}": getattr(package, name)
        for package in (subagents, bot)
        for name in package.__all__
    }
    surface = {}
    for name, value in exports.items():
        path = f"python > {name}"
        if not inspect.isclass(value):
            surface |= _callable(path, value)
            continue
        bases = [other for other, base in exports.items() if base in value.__mro__[1:]]
        if issubclass(value, Exception):
            bases.append("Exception")
        surface[path] = {"bases": bases} if bases else {}

    for name in SHOWN_CONSTRUCTORS:
        path = f"python > {name}"
        surface = _callable(path, exports[name]) | surface

    # The builder has no exported name, but the manual calls its methods.
    classes = exports | {"subagents.create_pipeline(...)": type(create_pipeline("any"))}
    for name, methods in SHOWN_METHODS.items():
        for method in methods:
            surface |= _method(f"python > {name} > {method}", classes[name], method)
    for name in all_tasks():
        surface[f"python > subagents.all_tasks()[{name}]"] = {}
    return surface


def _method(path, cls, name):
    member = inspect.getattr_static(cls, name, None)
    if inspect.isfunction(member):
        return _callable(path, member, skip=1)
    # It may also be a field that holds a function, whose signature only an instance knows.
    if hasattr(cls, name) or name in getattr(cls, "__dataclass_fields__", ()):
        return {path: {}}
    return {}


def _callable(path, function, skip=0):
    surface = {path: {"async": inspect.iscoroutinefunction(function)}}
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    for position, one in enumerate(parameters):
        if one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            surface[f"{path} > {'*' if one.kind is one.VAR_POSITIONAL else '**'}"] = {}
            continue
        facts = {} if one.kind is one.KEYWORD_ONLY else {"position": position}
        facts |= {} if one.kind is one.POSITIONAL_ONLY else {"keyword": True}
        has_default = one.default is not one.empty
        facts |= {"default": _literal(one.default)} if has_default else {"required": True}
        surface[f"{path} > {one.name}"] = facts
    return surface


def _literal(value):
    """A default as JSON has it, which tells neither a tuple from a list nor a class's name."""

    def other(item):
        return sorted(item) if isinstance(item, set | frozenset) else "an object"

    return json.loads(json.dumps(value, default=other))


def settings():
    """Each variable that sets a field, found by trying it, with the value when nothing is set."""
    surface, bare = {}, {"GOFER_HOME": str(Path("no-home").resolve())}
    with patch.dict(os.environ, bare, clear=True):
        defaults = load_settings()
        for name in (field.name for field in dataclasses.fields(Settings)):
            for variable in (f"GOFER_{name.upper()}", name.upper()):
                if _sets(variable, name):
                    facts = {"field": name, "default": _literal(getattr(defaults, name))}
                    surface[f"settings > {variable}"] = facts
                    break
    return surface


def _sets(variable, name):
    with patch.dict(os.environ, {variable: "1"}):
        try:
            return name in load_settings().given
        except UsageError:  # It was read, and 1 will not do.
            return True


def command_line(gofer):
    surface, waiting = {}, [(), *HIDDEN_COMMANDS]
    while waiting:
        words = waiting.pop()
        with patch.dict(os.environ, COLUMNS="300"):
            code, text = gofer(*words, "--help")
        name = " ".join(("gofer", *words))
        text = re.sub(r"\x1b\[[\d;]*m", "", text)
        # What is no command is a prompt, and gets the help of `gofer` itself.
        usage = re.search(rf"(?i)usage: {name}\b(.*)", text)
        if code or not usage:
            continue
        surface[path := f"cli > {name}"] = {}
        arguments = re.sub(r"\[OPTIONS]|COMMAND \[ARGS]\.\.\.|  or  .*", "", usage[1])
        for position, word in enumerate(arguments.split(), 1):
            facts = _true(required=word[0] != "[", many=word.endswith("..."))
            surface[f"{path} > argument {position}"] = facts
        section = ""
        for line in text.splitlines():
            row = line.strip("│| ")
            if heading := re.fullmatch(r"[╭+][─-] (.*?) [─-]+[╮+]|(\w[\w ]*):", line.rstrip()):
                section = (heading[1] or heading[2]).lower()
            elif "commands" in section and (command := re.match(r"[│| ] ([a-z][\w-]*)", line)):
                waiting.append((*words, command[1]))
            elif section and (option := _OPTION.match(row)):
                for flag in re.findall(r"--?[\w-]+", option[2]):
                    surface[f"{path} > {flag}"] = _option(option, row)
    return surface


def _option(option, row):
    facts = {"takes_value": bool(option[3])} | _true(required=bool(option[1]))
    if "|" in (option[3] or ""):
        facts["choices"] = option[3].strip("<>").split("|")
    if default := re.search(r"\[default: (.*?)]", row):
        facts["default"] = default[1]
    return facts


def _true(**facts):
    return {name: True for name, value in facts.items() if value}


def json_keys(gofer, model, root):
    """Runs every command that has `--json` on the recorded home, so that no list is empty."""
    surface = {}

    def read(command, *arguments, replies=(), code=0):
        model.will(*replies)
        as_json = [] if command == "--task" else ["--json"]
        ended, out = gofer(*command.split(), *arguments, *as_json)
        assert ended == code, (command, out)
        surface.update(_keys(f"json > gofer {command}", document := json.loads(out)))
        return document

    read("trace", read("trace")["traces"][0]["id"])
    for command in ("audit", "radar", "repo list", "pipeline list", "pipeline status"):
        read(command)
    with patch.dict(os.environ, GOFER_DAILY_BUDGET="5"):
        read("usage")
    read("repo fetch")
    read("repo add", Repo.create(root / "remotes/docs").path)
    read("repo remove", "docs")
    read("forget", "--server", GUILD, "--user", MEMBER)

    api = Repo(root / "workspace/api")
    api.commit("feat: add hooks", {"hooks.py": "give_up()\n"})
    api.stage({"hooks.py": "retry()\n"})
    read("gitstatus")
    read("commit-msg", "api", replies=[story.DRAFT])
    read("review", "api", replies=[{"findings": [story.FINDING]}])
    read("summarize", "api/hooks.py", replies=[{"summary": "It retries."}])
    read("explain", "api/hooks.py", replies=[EXPLAINED])
    read("summarize", "missing.txt", code=2)
    model.handler = searcher(["retry"], "retry")
    read("search", "where do we retry?")

    model.handler = lambda request: story.DRAFT
    (root / "bin").mkdir()
    (root / "bin/commitlint").write_text("#!/bin/sh\ncat >/dev/null\n")
    (root / "bin/commitlint").chmod(0o755)
    with patch.dict(os.environ, PATH=f"{root / 'bin'}{os.pathsep}{os.environ['PATH']}"):
        read("evaluate", "api", "--commits", 1)
    model.handler = lambda request: {"ready": True}
    read("doctor", code=1)  # It has no token.

    model.handler = lambda request: "Done."
    one_task = "name: one\ntasks: [{name: look, errand: git_status, prompt: api}]\n"
    api.write({"one.yaml": one_task, "wrong.yaml": "name: wrong\ntasks: 1\n"})
    read("pipeline check", "api/one.yaml")
    read("pipeline check", "api/wrong.yaml", code=1)
    read("pipeline resume", read("pipeline run", "api/one.yaml")["id"])

    write = Say(calls=[("write_file", {"path": "api/new.txt", "content": "New.\n"})])
    read("--task", "Write a file.", "--profile", "open", replies=[write])
    read("undo")
    read("warm status")
    read("bisect", "api", "--run", "test ! -e hooks.py")
    with Forge(root / "forge") as forge, patch.dict(os.environ):
        os.environ.update({name: str(value) for name, value in forge.settings().items()})
        shop = forge.host("acme/shop")
        propose(shop, "topic")
        read("repo add", shop.url)
        read("prs")
    return surface


def _keys(path, value):
    surface = {path: {}}
    if isinstance(value, list):
        for item in value:
            surface |= _keys(path, item) if isinstance(item, dict) else {}
    elif isinstance(value, dict) and path.rpartition(" > ")[2] not in OPAQUE_KEYS:
        for key, item in value.items():
            surface |= _keys(f"{path} > {key}", item)
    return surface


def agent_tools():
    """The calls that the chat agent and a subagent may make. A request describes only some."""
    from subagents.agents.catalog import Catalog
    from subagents.agents.delegation import tools_for
    from subagents.agents.team import Position, Team
    from subagents.settings import load_settings

    settings = load_settings()
    surface = {}
    for tool in tools_for(settings, Position(Team(settings, Catalog(), tools_for))):
        for agent in ("chat", "general"):
            surface |= _schema(f"tools > {agent} > {tool.name}", tool.schema)
    return surface


async def mcp_tools():
    command = StdioServerParameters(
        command=sys.executable, args=["-c", _MAIN, "mcp"], env=dict(os.environ)
    )
    surface = {}
    async with Client(command) as client:
        for tool in (await client.list_tools()).tools:
            surface |= _schema(f"mcp > {tool.name}", tool.input_schema)
    return surface


def _schema(path, schema, definitions=None, *, required=False):
    definitions = definitions or schema.get("$defs", {})

    def resolved(part):
        return definitions[part["$ref"].rpartition("/")[2]] if "$ref" in part else part

    forms = [resolved(form) for form in schema.get("anyOf", [schema])]
    facts = {"types": sorted({form["type"] for form in forms if "type" in form})}
    choices = [choice for form in forms for choice in form.get("enum", ())]
    # Which models are on offer is the operator's choice, and changes as providers retire them.
    if choices and not path.endswith(" > model"):
        facts["choices"] = choices
    surface = {path: facts | _true(required=required)}
    for form in forms:
        holder = resolved(form.get("items", form))
        for name, part in holder.get("properties", {}).items():
            is_required = name in holder.get("required", ())
            surface |= _schema(f"{path} > {name}", part, definitions, required=is_required)
    return surface


async def discord():
    """The commands as Discord is told of them, and the names in buttons' ids."""
    async with running_team() as team:
        commands = [command.to_dict() for command in await team.bot.tree.fetch_commands()]
        surface = {f"buttons > gofer:{name}": {} for name in team.bot.actions}
    for command in commands:
        kind = "slash" if command["type"] == 1 else "menus"
        surface |= _command(f"{kind} > {command['name']}", command)
    return surface


def _command(path, command):
    facts = {"type": command["type"]} | _true(required=command.get("required"))
    if command.get("choices"):
        facts["choices"] = [choice["value"] for choice in command["choices"]]
    surface = {path: facts}
    for option in command.get("options", ()):
        surface |= _command(f"{path} > {option['name']}", option)
    return surface
