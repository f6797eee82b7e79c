"""`gofer init`: each answer is tried, and saved at once, so that stopping loses nothing."""

import asyncio
from pathlib import Path

from bot.discord.access.application import (
    PORTAL,
    bot_id_in_token,
    invite_url,
    may_read_messages,
    signed_in,
)
from bot.terminal.console.output import print_note, print_result
from bot.terminal.console.questions import ask, ask_yes_or_no
from bot.terminal.console.session import run_with_settings
from bot.terminal.render.doctor import render_checks
from bot.terminal.setup.adding import add_mirrors
from bot.terminal.setup.agents import set_up_agents
from bot.terminal.setup.answers import save_answers, settings_with
from bot.terminal.setup.forges import set_up_forge
from bot.terminal.setup.test_commands import set_up_test_commands
from subagents.base.errors import GoferError, UsageError
from subagents.doctor import check_models
from subagents.settings import load_settings
from subagents.settings.saving import save_variables

_DISCORD_STEP = f"""
Step 1 of 4: Discord
  1. Open {PORTAL} and press New Application.
  2. On its Bot page, switch on Message Content Intent if Gofer should read
     channels, threads and replies. Commands and mentions work without it.
  3. On the same page press Reset Token, and copy the token."""
_MODEL_STEP = """
Step 2 of 4: a model
  Give an Anthropic or OpenAI key, or the URL of a local server, such as
  http://localhost:11434/v1. With none, /gitstatus, /radar and /standup work."""
_WORKSPACE_STEP = """
Step 3 of 4: repositories on this machine
  Everyone whom the bot serves can read what is in this folder."""
_FORGE_STEP = """
Step 4 of 4: repositories on GitHub or GitLab
  Gofer keeps a mirror of each. Private ones need a token: on GitHub one that may
  read Contents, Pull requests, Issues, Actions, Members and Commit statuses, and
  on GitLab one with the scope api, which also lets Gofer write. For a GitHub App
  instead, type app."""
_NEXT_STEPS = """
Next
  1. Open the invite link, and add the bot to your server.
  2. Create a role named Gofer there for your team. Admins need none.
  3. Run gofer doctor to check it all, then gofer run."""


def walk_through() -> None:
    """Ask each of the set-up's questions, then print the invite link."""
    settings = load_settings()
    # Saving no value creates the file, so an unwritable home fails before the first question.
    file = save_variables(settings.home, {})
    print_note(f"Your answers go to {file}, which only you can read. Secrets are not shown.")
    print_note(_DISCORD_STEP)
    invite = ask(
        _optional_question("Bot token", settings.discord_token), _set_up_discord, hidden=True
    )
    print_note(_MODEL_STEP)
    key = settings.anthropic_api_key or settings.openai_api_key or settings.openai_base_url
    ask(_optional_question("Key or URL", key), _set_up_model, hidden=True)
    print_note(_WORKSPACE_STEP)
    default = settings.workspace if "workspace" in settings.given else "a new, empty one"
    ask(f"Folder (Enter for {default})", _set_up_workspace)
    print_note(_FORGE_STEP)
    sign_in = settings.github_token or settings.github_app_id or settings.gitlab_token
    ask(_optional_question("Token, or app", sign_in), set_up_forge, hidden=True)
    ask("Organisation, owner/name or URL to mirror (Enter to skip)", _set_up_mirrors)
    set_up_test_commands()
    set_up_agents()
    if invite:
        print_note(_NEXT_STEPS)
        print_result(f"\nInvite link: {invite}")
    else:
        print_note("\nSaved. Run gofer init again for the invite link; gofer demo needs none.")


def _optional_question(what: str, present: str | None) -> str:
    """Return a question that Enter skips, or answers with the `present` value."""
    return f"{what} (Enter to {'keep the present one' if present else 'skip'})"


def _set_up_discord(typed: str) -> str | None:
    """Try the typed or present bot token, save it, and return the invite link.

    A token that Discord refuses is a UsageError. If Discord cannot be reached, the token is saved
    untried. The result is None without a token, or if an untried one does not show the bot's id.
    """
    token = settings_with(discord_token=typed).discord_token
    if not token:
        return None

    async def sign_in() -> str:
        async with signed_in(token) as (client, application):
            print_note(f"Signed in as {client.user}.")
        has_message_content = str(may_read_messages(application)).lower()
        save_answers(discord_token=token if typed else "", message_content=has_message_content)
        return invite_url(application.id)

    try:
        return asyncio.run(sign_in())
    except UsageError:
        raise
    except GoferError as error:
        print_note(f"The token is kept untried. {error}")
        save_answers(discord_token=token if typed else "")
        application_id = bot_id_in_token(token)
        return invite_url(application_id) if application_id else None


def _set_up_model(typed: str) -> None:
    """Try a typed API key or local server's URL, and save it."""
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
        values = {field: getattr(settings_with(**{field: typed}), field)}
    else:
        raise UsageError("A key starts with sk-, and a URL with http:// or https://.")
    checks = run_with_settings(settings_with(**values), check_models)
    print_note(render_checks(checks))
    no_check_passed = all(check.status != "ok" for check in checks)
    if no_check_passed and not ask_yes_or_no("Save it all the same?"):
        raise UsageError("Not saved.")
    save_answers(**values)


def _set_up_workspace(typed: str) -> None:
    """Save the typed folder as the workspace. With none typed or set, create a new one."""
    settings = settings_with(workspace=typed)
    folder = settings.workspace
    if "workspace" not in settings.given:
        # The current folder is not used, because it is often someone's home.
        folder = settings.home.with_name(f"{settings.home.name}-workspace")
        try:
            folder.mkdir(exist_ok=True, mode=0o700)
        except OSError as error:
            raise UsageError(f"Cannot create {folder} ({error.strerror}). Name another.") from None
    elif typed and Path.home().resolve().is_relative_to(folder):
        raise UsageError(
            "That folder holds your whole home folder. Name one with only repositories."
        )
    save_answers(workspace=str(folder))


def _set_up_mirrors(typed: str) -> None:
    """Clone the typed repositories. If any fails, raise an error, so that the question repeats."""
    if not typed:
        return
    additions = run_with_settings(
        load_settings(), lambda context: add_mirrors(context, typed.split())
    )
    for addition in additions:
        print_note(f"Added {addition.mirror.name}." if addition.mirror else str(addition.error))
    if any(addition.error for addition in additions):
        raise GoferError("Name those again, or add them later with gofer repo add.")
