"""Results to standard output, everything else to standard error."""

import json
import os
import sys
from dataclasses import dataclass
from typing import Any, TextIO

import typer

from subagents.base.errors import GoferError
from subagents.base.text import printable, shorten, strip_colours

_ERASE_LINE = "\r\x1b[K"
_USUAL_COLUMNS = 80


@dataclass
class _LastLine:
    """What standard error shows last."""

    note: str = "\n"
    is_progress: bool = False


_last_line = _LastLine()


def as_text(text: str) -> str:
    """Return a model's or a file's text with nothing in it that a terminal would obey."""
    return printable(strip_colours(text.replace("\r\n", "\n")))


def print_json(document: Any, *, pretty: bool = False) -> None:
    print_result(json.dumps(document, indent=2 if pretty else None))


def print_result(text: str) -> None:
    """Print to standard output, with colour only on a terminal.

    Any part of `text` that comes from elsewhere must have gone through `printable`.
    """
    erase_progress()
    encoding = sys.stdout.encoding or "utf-8"
    encodable_text = text.encode(encoding, "replace").decode(encoding)
    try:
        typer.echo(encodable_text, color=False if os.environ.get("NO_COLOR") else None)
    except BrokenPipeError:  # `run_command` ends quietly when the reader has left.
        raise
    except OSError as error:
        discard(sys.stdout)
        raise GoferError(f"Cannot write the result ({error.strerror}).") from None


def print_note(text: str, end: str = "\n") -> None:
    """Print to standard error. If that stream is broken, the text is dropped without an error."""
    erase_progress()
    _last_line.note = text + end
    _write_to_stderr(printable(text) + end)


def print_progress(line: str) -> None:
    """Show a line on a terminal until anything else is printed.

    It does not overwrite a question, or repeat the note above it.
    """
    can_erase = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    if can_erase and _last_line.note.endswith("\n") and _last_line.note != f"{line}\n":
        columns = os.get_terminal_size(sys.stderr.fileno()).columns or _USUAL_COLUMNS
        # A line that wraps could not be erased.
        _write_to_stderr(_ERASE_LINE + shorten(printable(f"{line}..."), columns - 1))
        _last_line.is_progress = True


def erase_progress() -> None:
    if _last_line.is_progress:
        _last_line.is_progress = False
        _write_to_stderr(_ERASE_LINE)


def _write_to_stderr(text: str) -> None:
    try:
        print(text, end="", file=sys.stderr, flush=True)
    except OSError:
        discard(sys.stderr)


def print_output(lines: str) -> None:
    """Print whole lines of a running command's output to standard error."""
    print_note(as_text(lines).removesuffix("\n"))


def print_error(text: str) -> None:
    print_note(f"gofer: {text}")


def discard(stream: TextIO) -> None:
    """Send the rest of a broken stream nowhere, or Python would complain of it at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
