"""`gofer init`: each answer is tried, and saved at once, so that stopping loses nothing."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from bot.discord.access.application import (
    PORTAL,
    id_in,
    invite_url,
    may_read_messages,
    signed_in,
)
from bot.terminal.console.output import print_note, print_result
from bot.terminal.console.questions import ask
from bot.terminal.console.session import terminal_caller
from bot.terminal.render.doctor import render_checks
from bot.terminal.setup.adding import add_mirrors
from subagents.base.errors import GoferError, UsageError
from subagents.doctor import check_github, check_models
from subagents.engine import Context, Engine
from subagents.settings import Settings, load_settings
from subagents.settings.loading import variable_of
from subagents.settings.saving import save_variables

T = TypeVar("T")

_DISCORD = f"""
Step 1 of 4: Discord
  1. Open {PORTAL} and press New Application.
  2. On its Bot page, switch on Message Content Intent if Gofer should be able
     to summarise channels. Everything else works without it.
  3. On the same page press Reset Token, and copy the token."""
_MODEL = """
Step 2 of 4: a model
  Give an Anthropic or OpenAI key, or the URL of a local server, such as
  http://localhost:11434/v1. With none, /gitstatus, /radar and /standup work."""
_WORKSPACE = """
Step 3 of 4: repositories on this machine
  Everyone whom the bot serves can read what is in this folder."""
_GITHUB = """
Step 4 of 4: repositories on GitHub
  Gofer keeps a mirror of each. Private ones need a token that may read Contents,
  Pull requests, Actions and Commit statuses."""
_NEXT = """
Next
  1. Open the invite link, and add the bot to your server.
  2. Create a role named Gofer there for your team. Admins need none.
  3. Run gofer doctor to check it all, then gofer run."""


def walk_through() -> None:
    settings = load_settings()
    file = save_variables(settings.home, {})
    print_note(f"Your answers go to {file}, which only you can read. Secrets are not shown.")
    print_note(_DISCORD)
    invite = ask(_optional("Bot token", settings.discord_token), _take_token, hidden=True)
    print_note(_MODEL)
    key = settings.anthropic_api_key or settings.openai_api_key or settings.openai_base_url
    ask(_optional("Key or URL", key), _take_model, hidden=True)
    print_note(_WORKSPACE)
    default = settings.workspace if "workspace" in settings.given else "a new, empty one"
    ask(f"Folder (Enter for {default})", _take_workspace)
    print_note(_GITHUB)
    ask(_optional("GitHub token", settings.github_token), _take_github_token, hidden=True)
    ask("Organisation, owner/name or URL to mirror (Enter to skip)", _take_repositories)
    if invite:
        print_note(_NEXT)
        print_result(f"\nInvite link: {invite}")
    else:
        print_note("\nSaved. Run gofer init again for the invite link; gofer demo needs none.")


def _optional(what: str, present: str | None) -> str:
    return f"{what} (Enter to {'keep the present one' if present else 'skip'})"


def _take_token(typed: str) -> str | None:
    """Gives the invite link."""
    token = _with(discord_token=typed).discord_token
    if not token:
        return None

    async def sign_in() -> str:
        async with signed_in(token) as (client, application):
            print_note(f"Signed in as {client.user}.")
        content = str(may_read_messages(application)).lower()
        _save(discord_token=token if typed else "", message_content=content)
        return invite_url(application.id)

    try:
        return asyncio.run(sign_in())
    except UsageError:
        raise
    except GoferError as error:
        print_note(f"The token is kept untried. {error}")
        _save(discord_token=token if typed else "")
        known = id_in(token)
        return invite_url(known) if known else None


def _take_model(typed: str) -> None:
    if not typed:
        return
    if typed.lower().startswith(("http://", "https://")):
        name = ask(f"The model's name at {typed}, such as qwen3", str).removeprefix("openai:")
        if not name:
            raise UsageError("A local server needs a model's name.")
        model = f"openai:{name}"
        values = {"openai_base_url": typed, "model": model, "subagent_model": model}
    elif "sk-" in typed:
        field = "anthropic_api_key" if "sk-ant-" in typed else "openai_api_key"
        values = {field: getattr(_with(**{field: typed}), field)}
    else:
        raise UsageError("A key starts with sk-, and a URL with http:// or https://.")
    checks = _run(_with(**values), check_models)
    print_note(render_checks(checks))
    if all(check.status != "ok" for check in checks) and not _wants("Save it all the same?"):
        raise UsageError("Not saved.")
    _save(**values)


def _take_workspace(typed: str) -> None:
    settings = _with(workspace=typed)
    folder = settings.workspace
    if "workspace" not in settings.given:
        # Not the current folder, which is often someone's home.
        folder = settings.home.with_name(f"{settings.home.name}-workspace")
        try:
            folder.mkdir(exist_ok=True, mode=0o700)
        except OSError as error:
            raise UsageError(f"Cannot create {folder} ({error.strerror}). Name another.") from None
    elif typed and Path.home().resolve().is_relative_to(folder):
        raise UsageError("That holds your whole home folder. Name one with only repositories.")
    _save(workspace=str(folder))


def _take_github_token(typed: str) -> None:
    if typed:
        settings = _with(github_token=typed)
        check = _run(settings, lambda context: check_github(context.engine))
        print_note(render_checks([check]))
        if check.status != "ok" and not _wants("Save it all the same?"):
            raise UsageError("Not saved.")
        _save(github_token=settings.github_token or "")


def _take_repositories(typed: str) -> None:
    if typed:
        added = _run(load_settings(), lambda it: add_mirrors(it, typed.split(), None, None))
        for one in added:
            print_note(f"Added {one.mirror.name}." if one.mirror else str(one.error))
        if any(one.error for one in added):
            raise GoferError("Name those again, or add them later with gofer repo add.")


def _wants(question: str) -> bool:
    return ask(f"{question} (y/N)", lambda typed: typed.lower() in ("y", "yes"))


def _with(**answers: str) -> Settings:
    """The settings as they would be with these answers, which are checked like any others."""
    try:
        return load_settings(**answers)
    except UsageError as error:
        raise UsageError(str(error).replace(" in the command line", "")) from None


def _save(**answers: str) -> None:
    given = {name: value for name, value in answers.items() if value}
    save_variables(load_settings().home, {variable_of(name): given[name] for name in given})
    wanted = load_settings(**given)
    actual = load_settings()
    for name in given:
        if getattr(wanted, name) != getattr(actual, name):
            where = "in the environment or in this folder's .env"
            print_note(f"Saved, but {variable_of(name)} is also set {where}, which wins.")


def _run(settings: Settings, work: Callable[[Context], Awaitable[T]]) -> T:
    async def session() -> T:
        async with Engine(settings) as engine:
            return await work(await engine.context(terminal_caller()))

    return asyncio.run(session())
