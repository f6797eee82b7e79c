"""Results to standard output, everything else to standard error."""

import json
import os
import sys
from typing import Any

import typer

from subagents.text import printable


def print_json(document: Any) -> None:
    print(json.dumps(document))


def print_result(text: str) -> None:
    """Print text whose foreign parts went through `printable`. Colour is for terminals only."""
    encoding = sys.stdout.encoding or "utf-8"
    safe = text.encode(encoding, "replace").decode(encoding)
    typer.echo(safe, color=False if os.environ.get("NO_COLOR") else None)


def print_note(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_error(text: str) -> None:
    print_note(f"gofer: {text}")
