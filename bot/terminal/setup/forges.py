"""The questions of `gofer init` about how Gofer signs in to a forge."""

import os
import re
from pathlib import Path
from urllib.parse import quote, urlencode

from bot.terminal.console.output import print_note
from bot.terminal.console.questions import ask, ask_yes_or_no
from bot.terminal.console.session import run_with_settings
from bot.terminal.render.doctor import render_checks
from bot.terminal.setup.answers import save_answers, settings_with
from subagents.base.errors import UsageError
from subagents.doctor import check_github
from subagents.engine import Context
from subagents.forges.facts import ForgeError
from subagents.git.remote import parse_remote
from subagents.settings import load_settings

# GitHub fills in its form for a new App from these.
_APP_FORM = {
    "public": "false",
    "webhook_active": "false",
    **dict.fromkeys(("contents", "pull_requests", "issues", "statuses", "actions"), "write"),
    **dict.fromkeys(("checks", "members"), "read"),
}
_APP_STEPS = """\
  1. Open this form, which has the permissions filled in:
     {form}
  2. Give the App a name and any homepage, and press Create GitHub App.
  3. Note its App ID, and press Generate a private key.
  4. Under Install App, install it on the repositories that Gofer should see."""


def set_up_forge(typed: str) -> None:
    """Save a typed token of GitHub's or GitLab's. The word `app` sets up a GitHub App."""
    if typed.lower() == "app":
        _set_up_github_app()
    elif re.search(r"gh[pous]_|github_pat_", typed):
        _save_token(typed, gitlab_server="")
    elif typed:  # A GitLab server can give its tokens any prefix.
        question = "Its GitLab server, such as gitlab.com (Enter if it is for GitHub)"
        ask(question, lambda server: _save_token(typed, server))


def _save_token(token: str, gitlab_server: str) -> None:
    if gitlab_server:
        _try_on_gitlab_and_save(token, gitlab_server.rstrip("/"))
    elif "glpat-" in token:
        raise UsageError("That is a token of GitLab's. Name its server.")
    else:
        _try_on_github_and_save(github_token=settings_with(github_token=token).github_token or "")


def _set_up_github_app() -> None:
    organisation = ask("The organisation that will own it (Enter for your own account)", str)
    owner = f"/organizations/{quote(organisation, safe='')}" if organisation else ""
    form = f"{load_settings().github_origin}{owner}/settings/apps/new?{urlencode(_APP_FORM)}"
    print_note(_APP_STEPS.format(form=form))
    app_id = ask("App ID", _require_app_id)
    key = ask("The key's .pem file", _read_key)
    _try_on_github_and_save(github_app_id=app_id, github_app_key=key)
    print_note("The key is saved with your answers, so you can delete its file.")


def _require_app_id(typed: str) -> str:
    if not typed.isdecimal():
        raise UsageError("The App ID is the number at the top of the App's page.")
    return typed


def _read_key(typed: str) -> str:
    """Return the key in the typed file as one line."""
    try:
        text = Path(os.path.expanduser(typed.strip("\"'"))).read_text(errors="replace")
    except OSError as error:
        raise UsageError(f"That file cannot be read ({error.strerror}). Give its path.") from None
    if "PRIVATE KEY-----" not in text:
        raise UsageError("That file has no private key. Give the .pem file from the App's page.")
    return " ".join(text.split())


def _try_on_github_and_save(**answers: str) -> None:
    settings = settings_with(**answers)
    check = run_with_settings(settings, lambda context: check_github(context.engine))
    print_note(render_checks([check]))
    if check.status == "failed" and not ask_yes_or_no("Save it all the same?"):
        raise UsageError("Not saved.")
    save_answers(**answers)


def _try_on_gitlab_and_save(token: str, server: str) -> None:
    entry = f"{server}=gitlab"
    # The token goes to the first server of its kind.
    forges = ",".join(dict.fromkeys([entry, *load_settings().forges]))
    settings = settings_with(gitlab_token=token, forges=forges)
    scheme = "" if "://" in server else "https://"
    any_project = parse_remote(f"{scheme}{server}/group/project")
    assert any_project

    async def read_account(context: Context) -> str | None:
        return await (await context.engine.forges.at(any_project)).account()

    try:
        print_note(f"Signed in as {run_with_settings(settings, read_account)}.")
    except ForgeError as error:
        print_note(f"{error} The server's address must not end in a group.")
        if not ask_yes_or_no("Save it all the same?"):
            raise UsageError("Not saved.") from None
    save_answers(forges=forges)
    if load_settings().forges[:1] != settings.forges[:1]:
        raise UsageError(
            f"The token is not saved. First put {entry} at the start of that variable."
        )
    save_answers(gitlab_token=settings.gitlab_token or "")
