"""A step of `gofer init`: each repository's suggested commands, tried and then saved."""

from contextlib import suppress
from dataclasses import dataclass, replace
from textwrap import indent
from typing import Any

from bot.terminal.console.output import print_note, print_output
from bot.terminal.console.questions import NoAnswer, ask, ask_yes_or_no
from bot.terminal.console.session import run_with_settings
from bot.terminal.render.test_runs import render_test_report
from subagents.base.errors import GitError, GoferError, UsageError
from subagents.base.text import one_line, strip_colours
from subagents.checkouts.repo_settings import settings_of, table_name
from subagents.engine import Context
from subagents.settings import load_settings
from subagents.settings.saving import require_savable_toml, save_repo_commands
from subagents.settings.schema import RepoSettings
from subagents.testing.report import TestRequest, run_requested_tests
from subagents.testing.suggestions import suggest_for

_STEP = """
Tests
  With a repository's commands, Gofer can test its changes and find what broke it.
  They run the repository's code, in the sandbox."""


@dataclass(frozen=True)
class _CommandsOffer:
    """The commands that are suggested for a repository with no test command."""

    repo: str
    table: str
    # The file that the commands were chosen by.
    source: str
    # These are by their keys in the table. What the operator has set already is not among them.
    commands: dict[str, str | tuple[str, ...]]


def set_up_test_commands() -> None:
    """Offer commands for each repository that has none. The end of the input skips the rest."""
    try:
        offers = run_with_settings(load_settings(), _find_offers)
        if not offers:
            return
        print_note(_STEP)
        require_savable_toml(load_settings())
    except GoferError as error:
        print_note(f"No test commands are offered. {error}")
        return
    # Programs that were written before this step existed pipe in no answers for it.
    with suppress(NoAnswer):
        for offer in offers:
            lines = "\n".join(
                f"{key} = {value if isinstance(value, str) else ', '.join(value)}"
                for key, value in offer.commands.items()
            )
            print_note(f"\n{one_line(offer.repo)} has {offer.source}:\n{indent(lines, '  ')}")
            answer = ask("Try these commands and save them? (y/N, or q to skip the rest)", _choice)
            if answer == "q":
                return
            if answer == "y":
                _try_and_save(offer)


async def _find_offers(context: Context) -> list[_CommandsOffer]:
    offers = []
    for repository in context.scope.repositories:
        present = settings_of(context.settings, repository)
        if present.test:
            continue
        try:
            suggestion = await suggest_for(repository)
        except GitError:  # The repository is empty or unreadable, as `gofer doctor` will say.
            continue
        if suggestion:
            missing = {
                key: command
                for key, command in suggestion.commands.items()
                if not getattr(present, key)
            }
            table = table_name(context.settings, repository)
            offers.append(_CommandsOffer(repository.name, table, suggestion.source, missing))
    return offers


def _choice(typed: str) -> str:
    """Return `y`, `n` or `q` for an answer, or refuse it."""
    answer = typed.lower() or "n"
    if answer not in ("y", "yes", "n", "no", "q", "quit"):
        raise UsageError("Answer y, n or q.")
    return answer[0]


def _try_and_save(offer: _CommandsOffer) -> None:
    """Save the commands if the tests pass with them, or else if the operator still wants them."""
    if not (_tests_pass(offer) or ask_yes_or_no("Save them all the same?")):
        print_note("Not saved. Set your own in gofer.toml, and try them with gofer test.")
        return
    file = save_repo_commands(load_settings(), offer.table, offer.commands)
    print_note(f"Saved the commands of {one_line(offer.repo)} to {file}.")


def _tests_pass(offer: _CommandsOffer) -> bool:
    """Run the tests as if the commands were saved, and show how that went."""
    settings = load_settings()
    present = settings.repos.get(offer.table, RepoSettings())
    changes: dict[str, Any] = offer.commands
    commands = replace(present, **changes)
    trial_settings = replace(settings, repos=settings.repos | {offer.table: commands})
    request = TestRequest(repo=offer.repo)
    try:
        outcome = run_with_settings(
            trial_settings, lambda context: run_requested_tests(context, request, print_output)
        )
    except GoferError as error:
        print_note(str(error))
        return False
    print_note(strip_colours(render_test_report(outcome.result)))
    for notice in outcome.notices:
        print_note(notice)
    return outcome.result.run.status == "passed"
