"""Results to standard output, everything else to standard error."""

import json
import os
import sys
from typing import Any, TextIO

import typer

from subagents.base.errors import GoferError
from subagents.base.text import printable, strip_colours


def as_text(text: str) -> str:
    """Return a model's or a file's text with nothing in it that a terminal would obey."""
    return printable(strip_colours(text.replace("\r\n", "\n")))


def print_json(document: Any, *, pretty: bool = False) -> None:
    print_result(json.dumps(document, indent=2 if pretty else None))


def print_result(text: str) -> None:
    """Print to standard output, with colour only on a terminal.

    Any part of `text` that comes from elsewhere must have gone through `printable`.
    """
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
    try:
        print(printable(text), end=end, file=sys.stderr, flush=True)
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
