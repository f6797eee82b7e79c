"""`gofer undo`, which puts back what the last run changed."""

import sys
from typing import Annotated

import typer

from bot.terminal.console.keyboard import read_line
from bot.terminal.console.output import print_json, print_note, print_result
from bot.terminal.console.session import JsonFlag, in_context
from subagents.base.serial import to_json
from subagents.base.text import one_line
from subagents.engine import Context

app = typer.Typer(add_completion=False)


@app.command()
def undo(
    yes: Annotated[bool, typer.Option("--yes", help="Do it without asking.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Put back what the last run in this workspace changed."""
    from bot.phrases.undo import undo_lines
    from subagents.undo.copies import CheckpointFolder
    from subagents.undo.restore import UndoResult, undo

    def text_of(result: UndoResult) -> str:
        return "\n  ".join(map(one_line, undo_lines(result)))

    async def work(context: Context) -> UndoResult:
        result = await undo(context, confirmed=yes)
        print_note(f"Last run: {result.at.astimezone():%Y-%m-%d %H:%M}, by {result.author}")
        needs_confirmation = not (yes or as_json)
        if needs_confirmation and sys.stdin and sys.stdin.isatty():
            answer = await read_line(f"{text_of(result)}\nUndo it? [y/N] ") or ""
            if answer.lower() not in ("y", "yes"):
                raise typer.Exit()
            result = await undo(context, result.id, confirmed=True)
        folder = CheckpointFolder(context.settings, result.id).folder
        if result.left:  # These paths are not put back.
            print_note(f"Earlier versions are in {folder / 'before'}")
        if result.is_done and (folder / "removed").exists():
            print_note(f"What was replaced is in {folder / 'removed'}")
        return result

    result = in_context(work)
    has_failed = result.is_done and bool(result.left)
    if as_json:
        document = to_json(result)
        if has_failed:
            document["error"] = undo_lines(result)[0]
        print_json(document)
    else:
        print_result(text_of(result))
        if not result.is_done:
            print_result("Add --yes to do it.")
    if has_failed:
        raise typer.Exit(1)
