"""A mistyped command gets a suggestion, where it would otherwise start a chat that costs money."""

from collections.abc import Sequence

from bot.terminal.directory import command_names
from subagents.errors import UsageError
from subagents.text import shorten


def refuse_typo(words: Sequence[str]) -> None:
    """A prompt in quotes is one word with spaces in it, and is never taken for a command."""
    if not words or len(words[0].split()) != 1 or words[0].startswith("-"):
        return
    if words[0] in command_names():
        raise UsageError(f"Put the command first, and its options after it: gofer {words[0]} …")
    if meant := _meant(words):
        raise UsageError(
            f"There is no command {shorten(words[0], 40)}. Did you mean gofer {meant}? "
            "To send it to the agent, put -- before it."
        )


def _meant(words: Sequence[str]) -> str | None:
    from rapidfuzz.distance import OSA

    word = words[0].lower()
    # Among several words, the first may well be English: "sum up the README".
    is_alone = not any(not other.startswith("-") for other in words[1:])
    names = command_names() + (["--help", "--version"] if is_alone else [])
    letters = {name: name.replace("-", "") for name in names}
    for name, bare in letters.items():
        if bare in (word, "".join(words[:2]).lower()):
            return name
    distance, nearest = min((OSA.distance(word, bare), name) for name, bare in letters.items())
    if distance <= (2 if len(word) > 6 else 1) and (is_alone or len(word) > 4):
        return nearest
    parts = (name for name in names if name.startswith(word) or name.endswith(word))
    return next(parts, None) if is_alone and len(word) >= 3 else None
