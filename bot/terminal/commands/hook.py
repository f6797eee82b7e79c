"""`gofer hook`, which installs, removes and runs the commit message hook."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from bot.terminal.console.diffs import RepoArgument, named_or_here
from bot.terminal.console.output import print_note, print_result
from bot.terminal.console.session import in_context
from bot.terminal.warm.starting import IDLE_SECONDS, is_hook_warm
from subagents.base.errors import GoferError, UsageError
from subagents.base.text import one_line
from subagents.engine import Context
from subagents.errands.git_commit_msg.hook import propose_message
from subagents.errands.git_commit_msg.hook_file import Hook, find_hook, install_hook, remove_hook
from subagents.git.checkout import Checkout
from subagents.git.layout import layout_of
from subagents.inputs.selection.queries import select_one
from subagents.settings import load_settings

app = typer.Typer(add_completion=False, help="Have git commit open with a proposed message.")

TimeoutOption = Annotated[
    int, typer.Option(min=1, max=3600, help="Seconds until the commit goes on without a message.")
]
_DEFAULT_SECONDS = 15
# After its timeout, the hook has this long to stop. Then SIGALRM ends it, whatever it is stuck on.
_GRACE_SECONDS = 10


@app.command()
def install(repo: RepoArgument = None, timeout: TimeoutOption = _DEFAULT_SECONDS) -> None:
    """Add the prepare-commit-msg hook. One that is there already keeps running."""
    checkout, hook = in_context(lambda context: _find_checkout_and_hook(context, repo))
    install_hook(hook, timeout)
    print_result(f"Installed in {one_line(str(hook.path))}. git commit now proposes a message.")
    if is_hook_warm(load_settings()):
        print_result(
            "To start faster, the hook keeps a warm process in the background, which ends after "
            f"{IDLE_SECONDS // 60} idle minutes. Run gofer warm stop to end it sooner, or set "
            "GOFER_WARM=false to turn it off."
        )
    git_folder = layout_of(checkout.path).common_dir.resolve()
    is_under_husky = hook.own is not None
    if is_under_husky:
        print_note(
            "The hook was added to husky's script. If you commit that script, Gofer's part of it "
            "does nothing in other clones."
        )
    elif not hook.path.parent.resolve().is_relative_to(git_folder):
        print_note(
            "The hook's folder is set by core.hooksPath, so other repositories may share it, "
            "or git may track it."
        )
    elif (checkout.path / ".husky").is_dir():
        print_note(
            "husky is not set up yet, and will take over the hooks once it is. "
            "Run gofer hook install again after that."
        )


@app.command()
def remove(repo: RepoArgument = None) -> None:
    """Take Gofer out of the hook, and leave the rest as it was."""
    _, hook = in_context(lambda context: _find_checkout_and_hook(context, repo))
    done = "Removed from" if remove_hook(hook) else "Gofer was not in"
    print_result(f"{done} {one_line(str(hook.path))}.")


@app.command(hidden=True)
def run(file: Path, timeout: TimeoutOption = _DEFAULT_SECONDS, warm: bool = False) -> None:
    """Propose a commit message in FILE. The hook calls this at the top of the working tree.

    `main` has already acted on --warm.
    """
    signal.alarm(timeout + _GRACE_SECONDS)
    try:
        result = in_context(
            lambda context: propose_message(context, file, timeout, _current_repository_name()),
            workspace=Path.cwd(),
        )
    except GoferError as error:
        print_note(f"gofer: no message proposed. {error}")
    else:
        if result:
            for warning in result.warnings:
                print_note(f"gofer: warning: {warning}")
    finally:
        signal.alarm(0)  # This cancels the alarm.


def _current_repository_name() -> str | None:
    """Return this repository's name for `[repos.NAME]`, or None outside the workspace."""
    with suppress(UsageError, ValueError):
        return "/".join(Path.cwd().relative_to(load_settings().workspace).parts)
    return None


async def _find_checkout_and_hook(context: Context, repo: str | None) -> tuple[Checkout, Hook]:
    """Return the checkout that `repo` names, and its prepare-commit-msg hook."""
    repository = await select_one(context, named_or_here(context, repo))
    if not isinstance(repository, Checkout) or layout_of(repository.path).bare:
        raise UsageError(f"Nobody commits in {repository.name}. Run this in a clone of it.")
    return repository, await find_hook(repository)
