"""Checking and saving the answers to `gofer init`."""

from bot.terminal.console.output import print_note
from subagents.base.errors import UsageError
from subagents.settings import Settings, load_settings
from subagents.settings.loading import variable_of
from subagents.settings.saving import save_variables


def settings_with(**answers: str) -> Settings:
    """Return the settings as they would be with these answers, checked like any others."""
    try:
        return load_settings(**answers)
    except UsageError as error:
        # The answers are passed as flags, so the error names a command line that nobody typed.
        raise UsageError(str(error).replace(" in the command line", "")) from None


def save_answers(**answers: str) -> None:
    """Save the answers that are not empty, and warn of any that is overridden elsewhere."""
    given = {name: value for name, value in answers.items() if value}
    save_variables(load_settings().home, {variable_of(name): given[name] for name in given})
    wanted = load_settings(**given)
    actual = load_settings()
    for name in given:
        if getattr(wanted, name) != getattr(actual, name):
            where = "in the environment or in this folder's .env"
            print_note(f"Saved, but {variable_of(name)} is also set {where}, which wins.")
