"""The options of `gofer` itself, and the choice among its three ways to talk."""

import os
import sys
from collections.abc import Sequence
from itertools import takewhile
from typing import Annotated, Literal, cast

import typer
from typer.core import TyperGroup

from bot.terminal.commands import command_names, load_command
from bot.terminal.console.output import print_result
from subagents.base.errors import UsageError
from subagents.base.fuzzy import slips
from subagents.base.text import shorten

_HELP = {"-h", "--help"}
_CHAT = "Conversation"
_SUMMARY = "Summary mode"
_TRY_FIRST = """\
Try first:
gofer gitstatus    shows what needs attention
gofer radar        finds branches that will not merge
gofer commit-msg   describes what you changed"""
_SENTENCES = {"terse": 1, "normal": 2, "verbose": 3}
_ONLY_WITH_TASKS = ("pretty", "verbosity", "summarizer", "summary_prompt", "jobs")


def run_without_command(arguments: list[str]) -> object:
    """Words that name no command are a prompt. Only help and completion load the commands."""
    app = typer.Typer(context_settings={"help_option_names": ["-h", "--help"]})
    if "_GOFER_COMPLETE" in os.environ or _HELP.intersection(takewhile("--".__ne__, arguments)):
        from bot.phrases.help import by_purpose

        usage = "[PROMPT]  or  gofer COMMAND [ARGS]..."
        app.callback(invoke_without_command=True, subcommand_metavar=usage)(gofer)
        group = cast(TyperGroup, typer.main.get_command(app))
        group.help = f"{group.help}\n\n{_TRY_FIRST}"
        for purpose, names in by_purpose(command_names()).items():
            for name in names:
                group.commands[name] = command = load_command(name)
                command.rich_help_panel = f"Commands to {purpose}"
        return group.main(["--help"], "gofer", standalone_mode=False)
    app.command(context_settings={"allow_extra_args": True})(gofer)
    try:
        return typer.main.get_command(app).main(
            arguments, "gofer", standalone_mode=False, obj=arguments
        )
    except typer.TyperException:
        refuse_typo(arguments)
        raise


def _print_version(is_asked: bool) -> None:
    if is_asked and "_GOFER_COMPLETE" not in os.environ:
        from importlib.metadata import version

        print_result(f"gofer {version('goferbot')}")
        raise typer.Exit


def gofer(
    ctx: typer.Context,
    model: Annotated[
        str | None, typer.Option(metavar="MODEL", help="As provider:name.", rich_help_panel=_CHAT)
    ] = None,
    profile: Annotated[
        Literal["open", "standard", "locked"] | None,
        typer.Option(help="What it may do unasked.", case_sensitive=False, rich_help_panel=_CHAT),
    ] = None,
    resume: Annotated[
        bool,
        typer.Option("--continue", help="Go on with the last conversation.", rich_help_panel=_CHAT),
    ] = False,
    plain: Annotated[
        bool, typer.Option("--plain", help="Simple lines, no screen.", rich_help_panel=_CHAT)
    ] = False,
    task: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT",
            help="Do this and print JSON. Repeat for a batch.",
            rich_help_panel=_SUMMARY,
        ),
    ] = None,
    tasks_file: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="A task on each line, or a JSON array.", rich_help_panel=_SUMMARY
        ),
    ] = None,
    jobs: Annotated[
        int, typer.Option(min=1, metavar="N", help="Tasks at a time.", rich_help_panel=_SUMMARY)
    ] = 4,
    pretty: Annotated[
        bool, typer.Option("--pretty", help="Indent the JSON.", rich_help_panel=_SUMMARY)
    ] = False,
    verbosity: Annotated[
        Literal["terse", "normal", "verbose"],
        typer.Option(help="1, 2 or 3 sentences.", case_sensitive=False, rich_help_panel=_SUMMARY),
    ] = "normal",
    summarizer: Annotated[
        Literal["sentences", "model"] | None,
        typer.Option(
            help="Take the answer's first sentences (default), or ask the summarize subagent.",
            case_sensitive=False,
            rich_help_panel=_SUMMARY,
        ),
    ] = None,
    summary_prompt: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", help="Replace that subagent's prompt.", rich_help_panel=_SUMMARY
        ),
    ] = None,
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Gofer runs a software team's errands, in Discord and here.

    With no command it opens a chat with the agent, and PROMPT is the first message.
    """
    from bot.terminal.chat.opening import Opening

    if not (task or tasks_file or resume or "--" in ctx.obj):
        refuse_typo(ctx.args)
    opening = Opening(" ".join(ctx.args), model, profile, resume)
    if task or tasks_file is not None:
        from bot.terminal.chat.summary import run_tasks
        from subagents.conversations.unattended.summary import Brevity

        if summary_prompt and summarizer == "sentences":
            raise UsageError("--summary-prompt is for --summarizer model. Drop one of the two.")
        brevity = Brevity(_SENTENCES[verbosity], summarizer == "model" or bool(summary_prompt))
        return run_tasks(opening, task or [], tasks_file, brevity, summary_prompt, jobs, pretty)
    for name in _ONLY_WITH_TASKS:
        source = ctx.get_parameter_source(name)
        if source and source.name == "COMMANDLINE":
            raise UsageError(f"--{name.replace('_', '-')} is for summary mode. Add --task TEXT.")
    if plain or not _has_terminal():
        from bot.terminal.chat.plain import talk_in_lines

        return talk_in_lines(opening, line_by_line=plain)
    from bot.terminal.screen.app import open_screen

    return open_screen(opening)


def _has_terminal() -> bool:
    streams = (sys.stdin, sys.stdout, sys.stderr)
    return all(stream and stream.isatty() for stream in streams) and os.getenv("TERM") != "dumb"


def refuse_typo(words: Sequence[str]) -> None:
    """A prompt in quotes is one word with spaces in it, and is never taken for a command."""
    if not words or len(words[0].split()) != 1 or words[0].startswith("-"):
        return
    if words[0] in command_names():
        raise UsageError(f"Put the command first, and its options after it: gofer {words[0]} …")
    meant = _meant(words)
    if meant:
        raise UsageError(
            f"There is no command {shorten(words[0], 40)}. Did you mean gofer {meant}? "
            "To send it to the agent, put -- before it."
        )


def _meant(words: Sequence[str]) -> str | None:
    word = words[0].lower()
    # Among several words, the first may well be English: "sum up the README".
    is_alone = not any(not other.startswith("-") for other in words[1:])
    names = command_names() + (["--help", "--version"] if is_alone else [])
    letters = {name: name.replace("-", "") for name in names}
    for name, bare in letters.items():
        if bare in (word, "".join(words[:2]).lower()):
            return name
    distance, nearest = min((slips(word, bare), name) for name, bare in letters.items())
    if distance <= (2 if len(word) > 6 else 1) and (is_alone or len(word) > 4):
        return nearest
    parts = (name for name in names if name.startswith(word) or name.endswith(word))
    return next(parts, None) if is_alone and len(word) >= 3 else None
