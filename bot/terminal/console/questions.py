"""Asking the person at the terminal, or reading the answers from a pipe."""

import getpass
import sys
from collections.abc import Callable
from typing import TypeVar

from bot.terminal.console.output import print_note
from subagents.base.errors import GoferError, UsageError

T = TypeVar("T")

_LONGEST_ANSWER = 10_000


class NoAnswer(UsageError):
    def __init__(self) -> None:
        super().__init__("The input ended before the last question. The answers so far are saved.")


def ask(question: str, take: Callable[[str], T], *, hidden: bool = False) -> T:
    """Ask until `take` accepts the answer; it refuses one with a GoferError."""
    while True:
        try:
            return take(_read(f"{question}: ", hidden).strip().strip("\"'“”‘’"))
        except NoAnswer:
            raise
        except GoferError as error:
            print_note(str(error))


def _read(prompt: str, hidden: bool) -> str:
    if sys.stdin is None:
        raise NoAnswer
    if hidden and sys.stdin.isatty():
        try:
            return getpass.getpass(prompt)
        except EOFError:
            raise NoAnswer from None
    print(prompt, end="", file=sys.stderr, flush=True)
    line = sys.stdin.buffer.readline(_LONGEST_ANSWER)
    if not sys.stdin.isatty():
        print(file=sys.stderr)
    if not line:
        raise NoAnswer
    if b"\0" in line:
        raise UsageError("That is not UTF-8 text. Type or paste it again.")
    return line.decode("utf-8-sig", "replace")
