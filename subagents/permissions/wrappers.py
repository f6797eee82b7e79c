"""Programs that run another command, and where among their words that command begins."""

import re
from collections.abc import Iterator, Sequence

Words = tuple[str, ...]

# By name, the options that take the next word as their value.
_WRAPPERS = {
    **dict.fromkeys(("builtin", "busybox", "command", "coproc", "nohup", "setsid"), ""),
    "doas": "-u -C",
    "env": "-u -C -a --unset --chdir --argv0",
    "exec": "-a",
    "flock": "-w -E --wait --timeout --conflict-exit-code",
    "ionice": "-c -n --class --classdata",
    "nice": "-n --adjustment",
    "stdbuf": "-i -o -e --input --output --error",
    "sudo": "-u -g -h -p -C -D -R -T -U --user --group --host --prompt --chdir",
    "time": "-f -o --format --output",
    "timeout": "-k -s --kill-after --signal",
    "watch": "-n -q --interval --equexit",
    "xargs": "-a -d -E -I -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars",
}
# These take a duration or a file before the command.
_WITH_OPERAND = ("timeout", "flock")
_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")


def unwrap(words: Words) -> Iterator[Words]:
    """A command, and each that it hands on, however deep."""
    pending = [words]
    while pending:
        yield (words := pending.pop())
        pending += filter(None, _wrapped(words[0].rpartition("/")[2], words[1:]))


def _wrapped(name: str, rest: Words) -> list[Words]:
    if name == "find":
        return [_until_its_end(rest[at + 1 :]) for at, it in enumerate(rest) if it in _FIND_RUNS]
    if name not in _WRAPPERS or (name == "command" and rest[:1] in (("-v",), ("-V",))):
        return []
    at = 0
    operands = int(name in _WITH_OPERAND)
    while at < len(rest):
        if rest[at].startswith("-"):
            at += _takes_value(rest[at], _WRAPPERS[name].split())
        elif operands:
            operands -= 1
        elif not re.match(r"\w+=", rest[at]):
            # `watch`, `flock -c` and `env -S` take a whole script as one word.
            return [("eval", *rest[at:]) if " " in rest[at] else rest[at:]]
        at += 1
    return []


def _takes_value(option: str, with_value: Sequence[str]) -> bool:
    if option.startswith("--"):
        return len(option) > 2 and any(known.startswith(option) for known in with_value)
    # Among several letters, such an option takes the rest of the word if there is any.
    first = next((at for at, letter in enumerate(option) if f"-{letter}" in with_value), None)
    return first == len(option) - 1


def _until_its_end(words: Words) -> Words:
    return words[: next((at for at, word in enumerate(words) if word in (";", "+")), None)]
