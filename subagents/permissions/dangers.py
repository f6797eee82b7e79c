"""Commands that destroy work, which the standard profile does not even ask about."""

import re
from collections.abc import Sequence

from subagents.permissions.commands import from_subcommand

_DISK_TOOLS = re.compile(r"mkfs.*|shred|wipefs|fdisk|parted")
_HOST_TOOLS = {"sudo", "doas", "su", "shutdown", "reboot", "halt", "poweroff"}


def danger_in(words: Sequence[str]) -> str | None:
    """What is destructive about one command, in words that follow "never allows"."""
    name = words[0].rpartition("/")[2]
    arguments = words[1:]
    if name == "git":
        return _git_danger(arguments)
    if name == "rm" and _has(arguments, "rR", "--recursive"):
        return "deleting folders recursively"
    if name == "find" and re.search(r" -delete\b| -(?:exec|ok)\w* \S*\brm\b", " ".join(words)):
        return "deleting whatever find matches"
    if _DISK_TOOLS.fullmatch(name) or (name == "dd" and "of=/dev/" in " ".join(arguments)):
        return "overwriting disks or shredding files"
    return name if name in _HOST_TOOLS else None


def _git_danger(arguments: Sequence[str]) -> str | None:
    command, *rest = from_subcommand(arguments)
    if command == "push":
        forces = _has(rest, "f", "--force", "--force-with-lease", "--mirror")
        if forces or any(word.startswith("+") for word in rest):
            return "a force-push"
        if _has(rest, "d", "--delete", "--prune") or any(word.startswith(":") for word in rest):
            return "deleting a remote branch"
    only_unstages = _has(rest, "S", "--staged") and not _has(rest, "W", "--worktree")
    discards = {
        "reset": _has(rest, "", "--hard"),
        "clean": not _has(rest, "n", "--dry-run"),
        "checkout": _has(rest, "f", "--force") or "." in rest,
        "switch": _has(rest, "f", "--force", "--discard-changes"),
        "restore": "." in rest and not only_unstages,
        "stash": rest[:1] in (["drop"], ["clear"]),
    }
    if discards.get(command):
        return "discarding uncommitted work"
    forces_deletion = _has(rest, "d", "--delete") and _has(rest, "f", "--force")
    erases = {
        "branch": _has(rest, "D") or forces_deletion,
        "update-ref": _has(rest, "d"),
        "reflog": rest[:1] in (["expire"], ["delete"]),
        "filter-branch": True,
        "filter-repo": True,
    }
    return "erasing history" if erases.get(command) else None


def _has(arguments: Sequence[str], letters: str, *names: str) -> bool:
    """Whether an option is given: alone, among other letters, or cut short as git and rm allow."""
    for word in arguments:
        if word == "--":
            break
        if word.startswith("--"):
            if any(name.startswith(word.partition("=")[0]) for name in names):
                return True
        elif word.startswith("-") and set(word) & set(letters):
            return True
    return False
