"""Tries each part of the set-up for real, and says how to mend what fails."""

from __future__ import annotations

import asyncio
import os
import re
import stat
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from subagents.base.errors import GitError, GoferError
from subagents.base.fuzzy import nearest
from subagents.base.imports import import_heavy
from subagents.base.text import count, listed, one_line
from subagents.checkouts.repo_settings import find_repo_table, settings_of, table_heading
from subagents.engine import Context, Engine
from subagents.errands.git_status import ERRAND as GIT_STATUS
from subagents.errands.git_status import StatusRequest
from subagents.forges import github
from subagents.forges.hosts import KINDS, forge_host_of
from subagents.forges.kind import ForgeKind
from subagents.git.checkout import Checkout
from subagents.git.command import run_git
from subagents.git.environment import git_environment
from subagents.git.queries import identity_variables
from subagents.git.repository import Repository
from subagents.git.signing import sign_commit
from subagents.inputs.path_rules import RuleMatch, match_path_rules
from subagents.permissions.rules import server_prefix
from subagents.runner.prompt import Prompt
from subagents.settings.model_names import ModelName
from subagents.settings.models import models_in_use
from subagents.settings.schema import GOFER_EMAIL, RepoSettings
from subagents.settings.tool_names import tool_names
from subagents.testing.programs import StartTrials, programs_of
from subagents.testing.suggestions import suggest_for
from subagents.tools.servers.server import ToolServer, Unavailable, tool_servers

_OLDEST_GIT = (2, 39)
_MOST_SUGGESTIONS = 10
_MOST_FOLDERS_LISTED = 5


@dataclass(frozen=True)
class Check:
    """The result of one check: what was found, and how to mend it if it is not "ok"."""

    name: str
    # With a warning, Gofer runs but can do less.
    status: Literal["ok", "warning", "failed"]
    detail: str
    fix: str | None = None


def failure(name: str, error: GoferError | str, fix: str = "Run gofer doctor again.") -> Check:
    """Return a failed check for an error.

    An error's text is a cause and then a fix, parted by a full stop or a semicolon. `fix` is for an
    error that has only a cause.
    """
    # Split at the first full stop or semicolon that is not inside brackets.
    cause, *rest = re.split(r"(?:\.|;) (?![^(]*\))", str(error), maxsplit=1)
    if rest:
        advice = rest[0]
        fix = advice[0].upper() + advice[1:].rstrip(".") + "."
    return Check(name, "failed", f"{cause.rstrip('.')}.", fix)


async def check_git(engine: Engine) -> Check:
    """Check that git runs, and is new enough."""
    timeout = engine.settings.git_timeout
    fix = "Install git 2.39 or later."
    try:
        output = await run_git(["--version"], cwd=Path("/"), env=git_environment(), timeout=timeout)
    except GoferError as error:
        return failure("git", error, fix)
    version = tuple(map(int, re.findall(r"\d+", output.text)[:2]))
    if version < _OLDEST_GIT:
        return Check("git", "failed", f"{output.text.strip()} is too old.", fix)
    return Check("git", "ok", output.text.strip())


def check_home(engine: Engine) -> Check:
    """Check that GOFER_HOME can be written to, and that other users cannot read the secrets."""
    home = engine.settings.home
    try:
        home.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.TemporaryFile(dir=home) as probe:
            probe.write(b"A full disk still takes an empty file.")
    except OSError as error:
        fix = "Set GOFER_HOME to a folder that this user owns, on a disk with free space."
        return Check("home", "failed", f"Cannot write to {home} ({error.strerror}).", fix)
    files = [Path.cwd() / ".env", home / ".env"]
    if any(server.secrets() for server in engine.settings.mcp.values()):
        files.append(engine.settings.config or home / "gofer.toml")
    for file in files:
        is_world_readable = os.path.isfile(file) and file.stat().st_mode & stat.S_IROTH
        if is_world_readable and engine.settings.secrets():
            return Check("home", "warning", f"Any user can read {file}.", f"Run chmod 600 {file}")
    return Check("home", "ok", str(home))


async def check_database(engine: Engine) -> Check:
    """Check that the database can be opened, migrated and written to."""
    try:
        kind = await engine.database.write(lambda session: session.connection().dialect.name)
        mirrors = await engine.mirrors.all(everyone=True)
    except GoferError as error:
        return failure("database", error)
    return Check("database", "ok", f"{kind}, up to date, with {count(len(mirrors), 'mirror')}")


async def check_workspace(context: Context) -> Check:
    """Check that there are readable repositories, and that gofer.toml names no others."""
    scope = context.scope
    root = context.settings.workspace
    if scope.unreadable:
        detail = f"Cannot list {', '.join(scope.unreadable[:_MOST_FOLDERS_LISTED])} in {root}."
        return Check("workspace", "warning", detail, "Let this user read them.")
    if not scope.repositories:
        fix = "Set GOFER_WORKSPACE to the folder that holds them, or run gofer repo add."
        return Check("workspace", "warning", f"No repositories in {root}, and no mirrors.", fix)
    try:
        report = (await GIT_STATUS.run(context, StatusRequest())).result
    except GoferError as error:
        return failure("workspace", error)
    broken = next((status for status in report.repos if status.error), None)
    if broken:
        return failure("workspace", f"{broken.name}: {broken.error}", "See gofer gitstatus.")
    table_names = {
        find_repo_table(context.settings, repository) for repository in scope.repositories
    }
    stray = next((name for name in context.settings.repos if name not in table_names), None)
    if stray:
        detail = f"[repos.{stray}] in gofer.toml matches no repository, so it does nothing."
        return Check("workspace", "warning", detail, "Use a name from gofer gitstatus.")
    how_many = count(len(scope.repositories), "repository", "repositories")
    return Check("workspace", "ok", f"{root}; Gofer sees {how_many}")


async def check_path_rules(context: Context) -> list[Check]:
    """Check what each rule about paths matches.

    A rule with a mistake in its path does nothing, and nothing else would tell.
    """
    return [_check_path_rule(match) for match in await match_path_rules(context)]


def _check_path_rule(match: RuleMatch) -> Check:
    """Return a warning if a rule matches nothing, or probably not what was meant."""
    name = f"{match.rule} in {match.setting}"
    if match.example is None:
        fix = "Check its path, unless those files are still to come."
        if match.suggestion:
            fix = f"Try {match.suggestion}."
        return Check("rules", "warning", f"{name} matches nothing.", fix)
    if match.suggestion:
        detail = (
            f"{name} matches nothing from the top of the workspace. "
            "The rule still applies inside each repository, where it matches "
            f"{one_line(match.example)}."
        )
        return Check("rules", "warning", detail, f"To be sure, write {match.suggestion}.")
    if match.example == ".":
        fix = "If that is not meant, start its path with the repository's name."
        return Check("rules", "warning", f"{name} matches this whole workspace.", fix)
    return Check("rules", "ok", f"{name} matches {one_line(match.example)}")


async def check_tests(context: Context) -> list[Check]:
    """Suggest commands for each repository that has a lockfile and no test command."""
    checks = []
    for repository in context.scope.repositories:
        commands = settings_of(context.settings, repository)
        if commands.test:
            continue
        try:
            suggested = await suggest_for(repository)
        except GitError:  # The repository is empty, or `check_workspace` reports the error.
            continue
        if suggested:
            detail = f"{repository.name} has {suggested.source} and no test command."
            table = f"{table_heading(repository)}\n{suggested.toml}"
            status: Literal["ok", "warning"] = "warning" if commands.write else "ok"
            fix = f"Run gofer init to try these, or add to gofer.toml:\n{table}"
            checks.append(Check("tests", status, detail, fix))
    # The warnings come first, so that they are the last to be cut off.
    checks.sort(key=lambda check: check.status == "ok")
    if len(checks) > _MOST_SUGGESTIONS:
        detail = f"{len(checks) - _MOST_SUGGESTIONS} more have no test command."
        checks[_MOST_SUGGESTIONS:] = [Check("tests", "ok", detail, "gofer init offers them all.")]
    return checks


async def check_programs(context: Context) -> list[Check]:
    """Start the programs and the services of each repository's commands in the sandbox."""
    if await context.engine.sandbox.cause():
        return []  # `check_sandbox` reports that.
    trials = StartTrials(context.engine)
    checks = []
    left_out = context.engine.sandbox.toolchains.left_out
    if left_out and any(commands.test for commands in context.settings.repos.values()):
        detail = f"Tests do not get the programs in {listed(left_out, 300)}, which is on your PATH."
        fix = "Have `setup` install what they need from there, or install it outside the workspace."
        checks.append(Check("programs", "warning", detail, fix))
    for repository in context.scope.repositories:
        commands = settings_of(context.settings, repository)
        try:
            checks += await _check_programs_of(repository.name, commands, trials)
        except GoferError as error:
            return [*checks, failure("programs", error)]
    return checks


async def _check_programs_of(repo: str, commands: RepoSettings, trials: StartTrials) -> list[Check]:
    """Return a check for each program or service that does not start, and one for the others."""
    checks = []
    started = []
    for program, key in programs_of(commands).items():
        problem = await trials.program(program, commands.env)
        if problem is None:
            started.append(program)
            continue
        detail = f"{program}, in {repo}'s {key}, does not start in the sandbox. {problem.cause}"
        if problem.is_absent and commands.setup and key != "setup":
            fix = f"{problem.fix} If setup installs it, gofer test {repo} shows whether it works."
            checks.append(Check("programs", "warning", detail, fix))
        else:
            checks.append(Check("programs", "failed", detail, problem.fix))
    for service in commands.services:
        problem = await trials.service(service)
        if problem is None:
            started.append(service)
        else:
            detail = f"{service}, a service of {repo}, does not start. {problem.cause}"
            checks.append(Check("programs", "failed", detail, problem.fix))
    if started:
        detail = f"Started in the sandbox for {repo}: {listed(started, 300)}"
        checks.append(Check("programs", "ok", detail))
    return checks


async def check_write_access(context: Context) -> list[Check]:
    """Check that the forge's token may push to each repository that has `write` on."""
    return await asyncio.gather(
        *(
            _check_write_access(context, repository)
            for repository in context.scope.repositories
            if settings_of(context.settings, repository).write
        )
    )


async def _check_write_access(context: Context, repository: Repository) -> Check:
    name = repository.name
    try:
        site = forge_host_of(await repository.remote(), context.settings)
        if not (site and site.is_set_up):
            detail = f"{name} has write on, but is on no connected forge, so gets no pull request."
            return Check("write", "warning", detail, "Connect its forge: see docs/forges.md.")
        forge = await context.engine.forges.of(repository)
        await forge.require_write_access()
    except GoferError as error:
        return failure("write", f"{name} has write on: {error}")
    return Check("write", "ok", f"{site.token_variable} may push to {name}")


async def check_signing(engine: Engine) -> list[Check]:
    """Check that the signing key, if there is one, signs, and that a forge could verify that."""
    settings = engine.settings
    key = settings.signing_key
    if key is None:
        return []
    timeout = settings.git_timeout
    try:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            await run_git(["init", "-q"], cwd=folder, env=git_environment(), timeout=timeout)
            trial = Checkout(name="trial", path=folder, timeout=timeout, scratch=folder)
            tree = await trial.git("write-tree")
            identity = identity_variables(settings.commit_name, settings.commit_email)
            await sign_commit(trial.git, tree.text, [], "A trial", identity, key)
    except GoferError as error:
        return [failure("signing", error)]
    if settings.commit_email == GOFER_EMAIL:
        detail = f"No forge verifies a signature by {GOFER_EMAIL}."
        fix = "Set commit_email to that of the key's account."
        return [Check("signing", "warning", detail, fix)]
    return [Check("signing", "ok", f"commits are signed as {settings.commit_email}")]


async def check_sandbox(engine: Engine) -> Check:
    """Check that shell commands can be confined."""
    problem = await engine.sandbox.problem()
    if problem:
        fix = "See the sandbox section of docs/setup.md."
        return Check("sandbox", "warning", problem, fix)
    return Check("sandbox", "ok", f"{await engine.sandbox.kind()} confines shell commands")


async def check_github(engine: Engine) -> Check:
    """Check that GitHub accepts the token or the App, if there is one."""
    settings = engine.settings
    if not github.KIND.has_sign_in(settings):
        return Check("github", "ok", "no GITHUB_TOKEN, so public repositories only")
    try:
        client = await engine.forges.github(owner="")
        if isinstance(client.site, github.AppInstallation):
            return await _check_github_app(client.site)
        # Only the request's success matters, so `len` stands in for a parser of the answer.
        await client.get_one("/user/repos?per_page=1", len)
    except GoferError as error:
        return failure("github", error)
    return Check("github", "ok", "GITHUB_TOKEN is accepted")


async def _check_github_app(site: github.AppInstallation) -> Check:
    from subagents.forges.github.app import app_account, installed_owners

    account = await app_account(site)
    owners = await installed_owners(site)
    if not owners:
        detail = f"The App {account} is installed nowhere."
        return Check("github", "warning", detail, "On the App's page, press Install App.")
    return Check("github", "ok", f"the App {account} is installed for {listed(owners, 200)}")


async def check_other_forges(engine: Engine) -> list[Check]:
    """Check each forge but GitHub that has a host or a token in the settings."""
    checks = [await _check_forge(engine, kind) for kind in KINDS if kind is not github.KIND]
    return list(filter(None, checks))


async def _check_forge(engine: Engine, kind: ForgeKind) -> Check | None:
    """Check that pull requests can be read on a kind of forge, if that is set up.

    The server is tried through a mirror, whose address tells whether it speaks http or https.
    """
    settings = engine.settings
    if not kind.is_set_up(settings):
        detail = f"{kind.token_variable} is set for no host."
        fix = f"Set GOFER_FORGES=host[:port]={kind.word}."
        return Check(kind.word, "warning", detail, fix) if kind.has_sign_in(settings) else None
    try:
        for mirror in await engine.mirrors.all(everyone=True):
            site = forge_host_of(mirror.address.remote, settings)
            if site and site.kind is kind:
                forge = await engine.forges.of(mirror)
                await forge.pulls()
                # Only a `[repos.NAME]` table can allow posting, which first reads the issues.
                if settings.repos:
                    await forge.issues()
                return Check(kind.word, "ok", f"{site.root} shows {mirror.name}'s pull requests")
    except GoferError as error:
        return failure(kind.word, error)
    detail = f"No mirror is on {kind.servers(settings)[0].netloc}, so it was not tried."
    return Check(kind.word, "warning", detail, "Run gofer repo add with a repository's address.")


@dataclass(frozen=True)
class _ServerCheck:
    """The check of one MCP server, and the names of its tools if it answered."""

    server_name: str
    check: Check
    tools: list[str] | None


async def check_servers(engine: Engine) -> list[Check]:
    """Start each MCP server, list its tools, and warn of permission rules that match no tool.

    No tool is called.
    """
    results = await asyncio.gather(*map(_check_server, tool_servers(engine)))
    checks = [result.check for result in results]
    names = list(tool_names())
    unlisted_server_prefixes = []
    for result in results:
        if result.tools is None:
            unlisted_server_prefixes.append(server_prefix(result.server_name))
        else:
            names += result.tools
    for setting, rule in engine.settings.rules():
        if rule.pattern:
            continue  # Only rules for whole tools are checked, not ones like `bash(git status)`.
        matches_tool = any(map(rule.covers_tool, names))
        may_match_unlisted_tool = any(map(rule.may_cover_from, unlisted_server_prefixes))
        if not (matches_tool or may_match_unlisted_tool):
            detail = f"{rule} in {setting} matches no tool, so it does nothing."
            checks.append(Check("mcp", "warning", detail, f"Try {nearest(rule.tool, names)[0]}."))
    return checks


async def _check_server(server: ToolServer) -> _ServerCheck:
    """Check that an MCP server starts in time, and that models can use its tools."""
    table = f"[mcp.{server.name}] in gofer.toml"
    started = time.monotonic()
    try:
        offers = await server.offers(patiently=True)
    except Unavailable as error:
        detail = str(error)
        if error.last_words:
            detail += f" It wrote: {error.last_words}"
        keys = "url and headers" if server.settings.url else "env and command (with whole paths)"
        check = Check("mcp", "failed", detail, f"Check the {keys} under {table}.")
        return _ServerCheck(server.name, check, tools=None)
    seconds = time.monotonic() - started
    names = [offer.name for offer in offers]
    unusable = [offer.name for offer in offers if offer.schema is None]
    if unusable:
        detail = f"{server.name} has schemas that models do not take: {listed(unusable, 300)}."
        check = Check("mcp", "warning", detail, "Update the server, or deny those tools.")
    elif seconds > server.settings.start_timeout:
        detail = f"{server.name} took {seconds:.0f} s to start, so a first message goes without it."
        check = Check("mcp", "warning", detail, f"Raise start_timeout under {table}.")
    else:
        detail = f"{server.name} has {count(len(names), 'tool')}"
        if names:
            detail += f": {listed(names, 2000)}"
        check = Check("mcp", "ok", detail)
    return _ServerCheck(server.name, check, names)


async def check_agents(context: Context) -> list[Check]:
    """Start each outside agent in the sandbox. None is given a task, so no model is called."""
    return [await _check_agent(context, name) for name in context.settings.agents]


async def _check_agent(context: Context, name: str) -> Check:
    await asyncio.to_thread(import_heavy, "subagents.agents.outside.trial")
    from subagents.agents.outside.trial import try_start

    try:
        async with context.step(name) as step:
            description = await try_start(step, name)
    except GoferError as error:
        return failure("agents", f"{name}: {error}")
    return Check("agents", "ok", f"{name} starts in the sandbox: {description}")


async def check_models(context: Context) -> list[Check]:
    """Send one tiny request to each model in use, and to a second provider's fallback."""
    settings = context.settings
    names_a_model = settings.model or settings.subagent_model or settings.models
    if not context.engine.runner.has_model and not names_a_model:
        detail = "No model key, so only what needs no model works, such as /gitstatus and /radar."
        fix = "Set ANTHROPIC_API_KEY or OPENAI_API_KEY, or OPENAI_BASE_URL for a local server."
        return [Check("model", "warning", detail, fix)]
    try:
        names = models_in_use(settings)
    except GoferError as error:
        return [failure("model", error)]
    return await asyncio.gather(*(_check_model(context, name) for name in names))


@dataclass(frozen=True)
class _Readiness:
    ready: bool


async def _check_model(context: Context, name: ModelName) -> Check:
    """Check that this very model answers, not a fallback, and that it is not being retired."""
    prompt = Prompt(
        instructions="This is a connection test. Answer that you are ready.",
        content="Are you ready?",
        output=_Readiness,
        max_tokens=1000,
    )
    retirement = None
    try:
        retirement = await context.engine.runner.retirement(name)
        async with replace(context, model=str(name), use_cache=False).step("doctor") as step:
            await context.engine.runner.ask(step, prompt)
    except GoferError as error:
        return failure("model", f"{error} {retirement or ''}".strip())
    if step.span.usage.model != name.name:
        fix = f"Check {name.provider.upper()}_API_KEY and the model's name."
        return Check("model", "failed", " ".join(step.span.notices), fix)
    if retirement and retirement.needs_action:
        return Check("model", "warning", retirement.cause, retirement.fix)
    detail = f"{name.name} answered"
    if retirement:
        detail += f". {retirement}"
    return Check("model", "ok", detail)
