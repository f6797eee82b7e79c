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
    """Standard input ended before a question was answered."""

    def __init__(self) -> None:
        super().__init__("The input ended before the last question. The answers so far are saved.")


def ask(question: str, accept: Callable[[str], T], *, hidden: bool = False) -> T:
    """Ask until `accept` takes the answer, and return what `accept` returns.

    `accept` refuses an answer by raising a GoferError, whose text is shown. Quotes around the
    answer are dropped.
    """
    while True:
        try:
            answer = _read_answer(f"{question}: ", hidden)
            return accept(answer.strip().strip("\"'“”‘’"))
        except NoAnswer:
            raise
        except GoferError as error:
            print_note(str(error))


def ask_yes_or_no(question: str) -> bool:
    """Ask a question to which anything but yes means no."""
    return ask(f"{question} (y/N)", lambda typed: typed.lower() in ("y", "yes"))


def _read_answer(prompt: str, hidden: bool) -> str:
    """Show a prompt and read one line. A `hidden` answer is not echoed as it is typed."""
    if sys.stdin is None:
        raise NoAnswer
    if hidden and sys.stdin.isatty():
        try:
            return getpass.getpass(prompt)
        except EOFError:
            raise NoAnswer from None
    print(prompt, end="", file=sys.stderr, flush=True)
    line = sys.stdin.buffer.readline(_LONGEST_ANSWER)
    if not sys.stdin.isatty():  # A piped answer is not echoed, so end the prompt's line here.
        print(file=sys.stderr)
    if not line:
        raise NoAnswer
    if b"\0" in line:
        raise UsageError("That is not UTF-8 text. Type or paste it again.")
    return line.decode("utf-8-sig", "replace")
