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
from subagents.base.fuzzy import count_typos
from subagents.base.text import shorten

_HELP_OPTIONS = {"-h", "--help"}
_CHAT_PANEL = "Conversation"
_SUMMARY_PANEL = "Summary mode"
_TRY_FIRST = """\
Try first:
gofer gitstatus    shows what needs attention
gofer radar        finds branches that will not merge
gofer commit-msg   describes what you changed"""
_SENTENCES = {"terse": 1, "normal": 2, "verbose": 3}
_ONLY_WITH_TASKS = ("pretty", "verbosity", "summarizer", "summary_prompt", "jobs")


def run_without_command(arguments: list[str]) -> object:
    """Run `gofer` with arguments that name no command: its help, or else the agent."""
    app = typer.Typer(context_settings={"help_option_names": ["-h", "--help"]})
    before_separator = takewhile(lambda argument: argument != "--", arguments)
    is_shell_completion = "_GOFER_COMPLETE" in os.environ
    if is_shell_completion or _HELP_OPTIONS.intersection(before_separator):
        return _show_help(app)
    app.command(context_settings={"allow_extra_args": True})(gofer)
    command = typer.main.get_command(app)
    try:
        return command.main(arguments, "gofer", standalone_mode=False, obj=arguments)
    except typer.TyperException:
        # An unknown option may belong to a command whose name was mistyped.
        _refuse_typo(arguments)
        raise


def _show_help(app: typer.Typer) -> object:
    """Print the help, or the shell's completions. Nothing else imports every command."""
    from bot.phrases.help import by_purpose

    usage = "[PROMPT]  or  gofer COMMAND [ARGS]..."
    app.callback(invoke_without_command=True, subcommand_metavar=usage)(gofer)
    group = cast(TyperGroup, typer.main.get_command(app))
    group.help = f"{group.help}\n\n{_TRY_FIRST}"
    for purpose, names in by_purpose(command_names()).items():
        for name in names:
            command = load_command(name)
            command.rich_help_panel = f"Commands to {purpose}"
            group.commands[name] = command
    return group.main(["--help"], "gofer", standalone_mode=False)


def _print_version(is_asked: bool) -> None:
    if is_asked and "_GOFER_COMPLETE" not in os.environ:
        from importlib.metadata import version

        print_result(f"gofer {version('goferbot')}")
        raise typer.Exit


def gofer(
    ctx: typer.Context,
    model: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="As provider:name.", rich_help_panel=_CHAT_PANEL),
    ] = None,
    profile: Annotated[
        Literal["open", "standard", "locked"] | None,
        typer.Option(
            help="What it may do unasked.", case_sensitive=False, rich_help_panel=_CHAT_PANEL
        ),
    ] = None,
    resume: Annotated[
        bool,
        typer.Option(
            "--continue", help="Go on with the last conversation.", rich_help_panel=_CHAT_PANEL
        ),
    ] = False,
    plain: Annotated[
        bool, typer.Option("--plain", help="Simple lines, no screen.", rich_help_panel=_CHAT_PANEL)
    ] = False,
    task: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT",
            help="Do this and print JSON. Repeat for a batch.",
            rich_help_panel=_SUMMARY_PANEL,
        ),
    ] = None,
    tasks_file: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="A task on each line, or a JSON array.",
            rich_help_panel=_SUMMARY_PANEL,
        ),
    ] = None,
    jobs: Annotated[
        int,
        typer.Option(min=1, metavar="N", help="Tasks at a time.", rich_help_panel=_SUMMARY_PANEL),
    ] = 4,
    pretty: Annotated[
        bool, typer.Option("--pretty", help="Indent the JSON.", rich_help_panel=_SUMMARY_PANEL)
    ] = False,
    verbosity: Annotated[
        Literal["terse", "normal", "verbose"],
        typer.Option(
            help="1, 2 or 3 sentences.", case_sensitive=False, rich_help_panel=_SUMMARY_PANEL
        ),
    ] = "normal",
    summarizer: Annotated[
        Literal["sentences", "model"] | None,
        typer.Option(
            help="Take the answer's first sentences (default), or ask the summarize subagent.",
            case_sensitive=False,
            rich_help_panel=_SUMMARY_PANEL,
        ),
    ] = None,
    summary_prompt: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", help="Replace that subagent's prompt.", rich_help_panel=_SUMMARY_PANEL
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

    all_arguments = ctx.obj
    is_meant_for_agent = task or tasks_file or resume or "--" in all_arguments
    if not is_meant_for_agent:
        _refuse_typo(ctx.args)
    opening = Opening(" ".join(ctx.args), model, profile, resume)
    if task or tasks_file is not None:
        from bot.terminal.chat.summary import run_tasks
        from subagents.conversations.unattended.summary import Brevity

        if summary_prompt and summarizer == "sentences":
            raise UsageError("--summary-prompt is for --summarizer model. Drop one of the two.")
        by_model = summarizer == "model" or bool(summary_prompt)
        run_tasks(
            opening,
            task or [],
            tasks_file,
            brevity=Brevity(_SENTENCES[verbosity], by_model),
            summary_prompt=summary_prompt,
            jobs=jobs,
            pretty=pretty,
        )
        return
    _refuse_summary_options(ctx)
    if plain or not _has_terminal():
        from bot.terminal.chat.plain import talk_in_lines

        talk_in_lines(opening, line_by_line=plain)
    else:
        from bot.terminal.screen.app import open_screen

        open_screen(opening)


def _refuse_summary_options(ctx: typer.Context) -> None:
    """Raise a UsageError if the command line has an option that only summary mode takes."""
    for name in _ONLY_WITH_TASKS:
        source = ctx.get_parameter_source(name)
        if source and source.name == "COMMANDLINE":
            raise UsageError(f"--{name.replace('_', '-')} is for summary mode. Add --task TEXT.")


def _has_terminal() -> bool:
    """Return whether all three standard streams are a terminal that can draw a screen."""
    streams = (sys.stdin, sys.stdout, sys.stderr)
    return all(stream and stream.isatty() for stream in streams) and os.getenv("TERM") != "dumb"


def _refuse_typo(words: Sequence[str]) -> None:
    """Raise a UsageError if a prompt looks like a command that is mistyped or misplaced.

    A prompt in quotes is one word with spaces in it, and is never taken for a command.
    """
    if not words or len(words[0].split()) != 1 or words[0].startswith("-"):
        return
    if words[0] in command_names():
        raise UsageError(f"Put the command first, and its options after it: gofer {words[0]} …")
    intended = _intended_command(words)
    if intended:
        raise UsageError(
            f"There is no command {shorten(words[0], 40)}. Did you mean gofer {intended}? "
            "To send it to the agent, put -- before it."
        )


def _intended_command(words: Sequence[str]) -> str | None:
    """Return the command or option that the first word probably means, or None."""
    word = words[0].lower()
    # A word with only options after it is more surely meant as a command. Before other words, it
    # may well be English: "sum up the README".
    is_alone = all(other.startswith("-") for other in words[1:])
    names = command_names()
    if is_alone:
        names += ["--help", "--version"]
    without_dashes = {name: name.replace("-", "") for name in names}
    # This finds `gofer commitmsg` and `gofer git status`.
    first_two_words = "".join(words[:2]).lower()
    for name, letters in without_dashes.items():
        if letters in (word, first_two_words):
            return name
    typos, nearest = min(
        (count_typos(word, letters), name) for name, letters in without_dashes.items()
    )
    # A short word is near to too many others, so it gets less leeway.
    most_typos = 2 if len(word) > 6 else 1
    if typos <= most_typos and (is_alone or len(word) > 4):
        return nearest
    may_be_part_of_name = is_alone and len(word) >= 3  # As in `gofer commit` or `gofer status`.
    if may_be_part_of_name:
        for name in names:
            if name.startswith(word) or name.endswith(word):
                return name
    return None
