import signal
from pathlib import Path
from typing import Annotated

import typer

from bot.terminal.console.diffs import RepoArgument, named_or_here
from bot.terminal.console.output import print_note, print_result
from bot.terminal.console.session import in_context
from subagents.base.errors import GoferError, UsageError
from subagents.base.text import one_line
from subagents.engine import Context
from subagents.errands.git_commit_msg.hook import propose_message
from subagents.errands.git_commit_msg.hook_file import hook_path, install_hook, remove_hook
from subagents.git.checkout import Checkout
from subagents.git.layout import layout_of
from subagents.inputs.selection.queries import select_one

app = typer.Typer(add_completion=False, help="Have git commit open with a proposed message.")

Timeout = Annotated[
    int, typer.Option(min=1, max=3600, help="Seconds until the commit goes on without a message.")
]
_SECONDS = 15
# For stopping in good order, before the alarm ends the process whatever it is stuck on.
_GRACE_SECONDS = 10


@app.command()
def install(repo: RepoArgument = None, timeout: Timeout = _SECONDS) -> None:
    """Add the prepare-commit-msg hook. One that is there already keeps running."""
    checkout, hook = in_context(lambda context: _find(context, repo))
    install_hook(hook, timeout)
    print_result(f"Installed in {one_line(str(hook))}. git commit now proposes a message.")
    if not hook.parent.resolve().is_relative_to(layout_of(checkout.path).common_dir.resolve()):
        print_note("That folder comes from core.hooksPath: it may be shared, or tracked by git.")


@app.command()
def remove(repo: RepoArgument = None) -> None:
    """Take Gofer out of the hook, and leave the rest as it was."""
    _, hook = in_context(lambda context: _find(context, repo))
    done = "Removed from" if remove_hook(hook) else "Gofer was not in"
    print_result(f"{done} {one_line(str(hook))}.")


@app.command(hidden=True)
def run(file: Path, timeout: Timeout = _SECONDS) -> None:
    """What the hook calls, at the top of the working tree."""
    signal.alarm(timeout + _GRACE_SECONDS)
    try:
        result = in_context(
            lambda context: propose_message(context, file, timeout), workspace=Path.cwd()
        )
    except GoferError as error:
        print_note(f"gofer: no message proposed. {error}")
    else:
        for warning in result.warnings if result else ():
            print_note(f"gofer: warning: {warning}")
    finally:
        signal.alarm(0)


async def _find(context: Context, repo: str | None) -> tuple[Checkout, Path]:
    found = await select_one(context, named_or_here(context, repo))
    if not isinstance(found, Checkout) or layout_of(found.path).bare:
        raise UsageError(f"Nobody commits in {found.name}. Run this in a clone of it.")
    return found, await hook_path(found)
